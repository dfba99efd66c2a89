package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"millrace/connectors"
)

// hasVariable is the annotation of a flag that an environment variable may set.
const hasVariable = "variable"

// allowVariables lets environment variables set these flags. Do not use it for a flag that selects what a client
// command changes, such as --all: a variable that was left in a shell must not widen what the user has typed.
func allowVariables(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cmd.Flags().Lookup(name).Annotations = map[string][]string{hasVariable: {}}
	}
}

func variableOf(f *pflag.Flag) string {
	return "MILLRACE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

// readVariables sets each flag that allows it, and was not given, from its environment variable.
func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		_, allowed := f.Annotations[hasVariable]
		value := os.Getenv(variableOf(f))
		if !allowed || value == "" || f.Changed {
			return
		}
		if setErr := flags.Set(f.Name, value); setErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", variableOf(f), setErr))
		}
	})
	return err
}

// suggestFlag adds the nearest known flag to the error about an unknown one.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var known []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	name := cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName())
	return fmt.Errorf("%w; did you mean --%s?", err, connectors.Nearest(name, known))
}
