//go:build !linux

package harness

import "syscall"

// dieWithParent needs Linux. Elsewhere only a test's cleanup ends its children.
func dieWithParent() *syscall.SysProcAttr {
	return nil
}
