package harness

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of times in /proc, whatever the kernel's own tick.
const clockTick = 10 * time.Millisecond

// CPU returns the user and system time that a process has used. It needs Linux.
func CPU(t T, pid int) time.Duration {
	t.Helper()
	stat := readProc(t, pid, "stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]) // The name may hold spaces.
	return time.Duration(number(t, fields[11])+number(t, fields[12])) * clockTick
}

// PeakMemory returns the most bytes that a process has had resident. It needs Linux.
func PeakMemory(t T, pid int) int {
	t.Helper()
	_, rest, found := strings.Cut(readProc(t, pid, "status"), "VmHWM:")
	if !found {
		t.Fatalf("the status of process %d has no VmHWM", pid)
	}
	return number(t, strings.Fields(rest)[0]) << 10
}

func readProc(t T, pid int, file string) string {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	Check(t, err)
	return string(text)
}

func number(t T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	Check(t, err)
	return n
}
