package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"millrace/internal/testbed"
)

const refresh = 500 * time.Millisecond

// play produces 10,000 events a second, shows them land, and runs the user's commands, until ctx ends.
func play(ctx context.Context, s *stack, in io.Reader, out *screen) error {
	s.printHints(out)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for tick := time.Tick(100 * time.Millisecond); ; <-tick {
			if err := s.produce(ctx, 1000); err != nil {
				return err
			}
		}
	})
	group.Go(func() error {
		var board board
		typed := readLines(ctx, in)
		tick := time.Tick(refresh)
		for {
			if err := board.update(ctx, s); err != nil {
				return err
			}
			out.draw(board.lines(s))
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-tick:
			case line := <-typed:
				out.eraseInput()
				board.news = "Type 1, 2 or 3 and Enter."
				if n, err := strconv.Atoi(strings.TrimSpace(line)); err == nil && n >= 1 && n <= workerCount {
					if board.news, err = s.toggle(n - 1); err != nil {
						return err
					}
				}
			}
		}
	})
	return group.Wait()
}

// readLines never closes its channel, so the demo goes on without a keyboard.
func readLines(ctx context.Context, in io.Reader) <-chan string {
	lines := make(chan string)
	go func() {
		for scanner := bufio.NewScanner(in); scanner.Scan(); {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines
}

// loadAndVerify produces a number of events as fast as it can, shows them land, and checks the table.
func loadAndVerify(ctx context.Context, s *stack, rows int, out *screen) error {
	group, loading := errgroup.WithContext(ctx)
	group.Go(func() error {
		const step = 50_000
		for left := rows; left > 0; left -= step {
			if err := s.produce(loading, min(left, step)); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		var board board
		for grew := time.Now(); ; time.Sleep(refresh) {
			before := board.now.rows
			if err := board.update(loading, s); err != nil {
				return err
			}
			out.draw(board.lines(s))
			switch {
			case board.now.committed() >= int64(rows):
				return nil
			case board.now.rows > before:
				grew = time.Now()
			case time.Since(grew) > testbed.Timeout:
				return fmt.Errorf("loading stopped at %d of %d rows. The log of %s:\n%s", before, rows, workerID(0),
					s.workers[0].Log())
			}
		}
	})
	if err := group.Wait(); err != nil {
		return err
	}
	if err := verify(ctx, s.server.Client, rows); err != nil {
		return err
	}
	fmt.Fprintf(out, "Verified: each of the %d events is in the table exactly once.\n", rows)
	return nil
}
