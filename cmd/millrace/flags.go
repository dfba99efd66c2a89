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

const hasVariable = "variable"

// allowVariables lets flags be set by variables. It is not for one that says what a client command
// changes, such as --all: a variable left in a shell must not widen what was typed.
func allowVariables(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cmd.Flags().Lookup(name).Annotations = map[string][]string{hasVariable: {}}
	}
}

func variableOf(f *pflag.Flag) string {
	return "MILLRACE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

func readVariables(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		_, allowed := f.Annotations[hasVariable]
		if value := os.Getenv(variableOf(f)); allowed && value != "" && !f.Changed {
			if setErr := flags.Set(f.Name, value); setErr != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", variableOf(f), setErr))
			}
		}
	})
	return err
}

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
