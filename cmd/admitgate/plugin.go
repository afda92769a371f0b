package main

import (
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"
)

// kubectl looks in PATH for these two names: to run `kubectl admitgate`, and to complete its arguments.
const (
	pluginProgram     = "kubectl-admitgate"
	completionProgram = "kubectl_complete-admitgate"
)

// invocation matches this program's name where an example runs it.
var invocation = regexp.MustCompile(`(?m)(^ *|\| )admitgate `)

// adaptToProgramName sets the root command's arguments from those of the process, and makes it a kubectl plugin if
// the program was started under one of the two names for that.
func adaptToProgramName(root *cobra.Command, processArgs []string) {
	args := processArgs[1:]
	switch filepath.Base(processArgs[0]) {
	case completionProgram:
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
		fallthrough
	case pluginProgram:
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl admitgate"}
		root.CompletionOptions.DisableDefaultCmd = true // kubectl's own script does that job.
		for _, command := range root.Commands() {
			command.Example = invocation.ReplaceAllString(command.Example, "${1}kubectl admitgate ")
		}
	}
	root.SetArgs(args)
}
