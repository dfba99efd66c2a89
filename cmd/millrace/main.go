// Command millrace runs a worker that loads Kafka topics into ClickHouse exactly once, and is the
// client of such workers.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // columns name time zones, and the image has no files for them

	"github.com/spf13/cobra"
)

//go:generate go test -run TestReferenceIsCurrent -update

// The exit codes besides 0.
const (
	// exitRefused is for any error that has no other code, such as a request that a worker refuses.
	exitRefused = 1
	// exitUsage is for a wrong command line.
	exitUsage = 2
	// exitUnavailable is for a worker or a server that does not answer. The command may work later.
	exitUnavailable = 3
	// exitFinding is for a command that worked and found something wrong.
	exitFinding = 4
)

// exitError is an error with a code other than exitRefused.
type exitError struct {
	code int
	error
}

func (e exitError) Unwrap() error { return e.error }

func exitf(code int, format string, args ...any) error {
	return exitError{code: code, error: fmt.Errorf(format, args...)}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run runs one command line, and returns its exit code.
func run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) (code int) {
	root := newRoot()
	// An error before the command line has been accepted is an error of usage.
	validUsage := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(readVariables(cmd.Flags()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		validUsage = err == nil
		return err
	}
	root.SetArgs(args)
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(errOut)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(errOut, "millrace:", printable(err.Error()))
	if !validUsage {
		fmt.Fprintf(errOut, "Usage: %s (see --help)\n", cmd.UseLine())
		return exitUsage
	}
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	return exitRefused
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "millrace",
		Short:         "Load Kafka topics into ClickHouse, exactly once",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(suggestFlag)
	root.AddCommand(
		newWorkerCommand(),
		newVersionCommand(),
		newLoginCommand(),

		newApplyCommand(),
		newExportCommand(),
		newImportCommand(),
		newListCommand(),
		newStatusCommand(),
		newPauseCommand(),
		newResumeCommand(),
		newStopCommand(),
		newRestartCommand(),
		newDeleteCommand(),
		newPreviewCommand(),
		newAuditCommand(),
		newOffsetsCommand(),
		newSkipCommand(),
		newDeadLettersCommand(),
		newResolveCommand(),
		newWorkersCommand(),
		newDrainCommand(),
		newRebalanceCommand(),
	)
	return root
}
