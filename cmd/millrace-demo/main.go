// Command millrace-demo runs a whole stack on this machine: a Kafka broker, etcd, ClickHouse and
// three workers that load a stream of events. Run it from inside the source folder.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/mattn/go-isatty"

	"millrace/internal/testbed"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	out := &screen{out: os.Stdout, terminal: isatty.IsTerminal(os.Stdout.Fd())}
	err := run(ctx, os.Args[1:], os.Stdin, out)
	stop()
	testbed.Shutdown()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "millrace-demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, in io.Reader, out *screen) error {
	flags := flag.NewFlagSet("millrace-demo", flag.ContinueOnError)
	rows := flags.Int("rows", 0, "load `N` rows, check that each is in the table once, and exit")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: the only option is --rows N", flags.Arg(0))
	}
	bounded := flags.NFlag() > 0
	if bounded && *rows < 1 {
		return errors.New("--rows must be at least 1")
	}

	s, err := startStack(ctx, out)
	if err == nil && bounded {
		err = loadAndVerify(ctx, s, *rows, out)
	} else if err == nil {
		err = play(ctx, s, in, out)
	}
	switch {
	case ctx.Err() == nil || err == nil:
		return err
	case bounded:
		return errors.New("interrupted before the table was checked")
	default:
		fmt.Fprintln(out, "\nStopping the servers and removing their data.")
		return nil
	}
}
