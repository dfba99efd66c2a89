package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"millrace/connectors"
	"millrace/worker"
)

// step is what apply does about one resource.
type step struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Action is create, update or unchanged. Done is set once a change is stored.
	Action string `json:"action"`
	Done   bool   `json:"done"`
	worker.Verdict
}

const unchanged = "unchanged"

func newApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply -f FILE", Short: "Create or update connectors and pipes from files", Args: cobra.NoArgs,
		Long: "Create or update connectors and pipes from YAML or JSON. All are checked before any is changed, and none is deleted.",
	}
	paths := cmd.Flags().StringArrayP("file", "f", nil, "a file, a folder, or - for stdin; may be repeated")
	checkOnly := cmd.Flags().Bool("check", false, "test the brokers, logins, tables and a sample of messages, and change nothing")
	allowVariables(cmd, "check")
	_ = cmd.MarkFlagRequired("file")
	return clientCommand(cmd, func(ctx context.Context, c *client, _ []string) error {
		entries, err := readEntries(*paths, cmd.InOrStdin())
		if err != nil {
			return err
		}
		steps, err := plan(ctx, c, entries, *checkOnly)
		if err != nil {
			return err
		}
		switch {
		case slices.ContainsFunc(steps, func(s step) bool { return len(s.Problems) > 0 }):
			err = exitf(exitFinding, "there are problems; nothing was changed")
		case *checkOnly:
			c.note("All checks pass; nothing was changed")
		default:
			err = store(ctx, c, entries, steps)
		}
		return errors.Join(err, c.show(steps, func() {}))
	})
}

func plan(ctx context.Context, c *client, entries []entry, thorough bool) (steps []step, err error) {
	for _, e := range entries {
		stop := c.progress("Checking " + e.name())
		verdict, err := e.check(ctx, c, thorough)
		if stop(); err != nil {
			return nil, fmt.Errorf("%s %s: %w", e.kind, e.name(), err)
		}
		s := step{Kind: e.kind, Name: e.name(), Action: "update", Verdict: verdict}
		if !verdict.Exists {
			s.Action = "create"
		} else if len(verdict.Changes) == 0 {
			s.Action = unchanged
		}
		// An outage under a connector that stays as it is must not hold up the others.
		if s.Action == unchanged && !thorough {
			s.Problems = s.Problems[:0]
		}
		s.Problems = append(s.Problems, s.overlaps(steps)...)
		if steps = append(steps, s); !c.json {
			s.print(c.output)
		}
	}
	for i := range steps {
		steps[i].NewFeeds = nil
	}
	return steps, nil
}

// overlaps compares a connector with those that are stored before it. The worker knows of none of them yet.
func (s step) overlaps(earlier []step) connectors.Problems {
	for _, other := range earlier {
		for _, topic := range slices.Sorted(maps.Keys(s.NewFeeds)) {
			own, _ := s.NewFeeds.Current(topic)
			if theirs, ok := other.NewFeeds.Current(topic); ok && !own.Allowed && own.Overlaps(theirs) {
				return connectors.Problems{{Key: "overlap", Message: fmt.Sprintf("connector %s would load topic %s into %s too, so its rows would come twice. "+
					"If the two load different rows, set overlap=allow. To replace one by the other, stop it and set start.from=connector:%[1]s",
					other.Name, topic, theirs.Target.TablePattern)}}
			}
		}
	}
	return nil
}

func (s step) print(o output) {
	o.say("%s %s: %s", s.Kind, s.Name, s.Action)
	for _, change := range s.Changes {
		switch {
		case change.Key == "name":
		case change.From == nil:
			o.say("  + %s: %q", change.Key, shorten(*change.To, 100))
		case change.To == nil:
			o.say("  - %s", change.Key)
		default:
			o.say("  ~ %s: %q -> %q", change.Key, shorten(*change.From, 100), shorten(*change.To, 100))
		}
	}
	for _, p := range s.Problems {
		o.say("  ! %s: %s", p.Key, p.Message)
	}
}

func store(ctx context.Context, c *client, entries []entry, steps []step) error {
	for i, s := range steps {
		if s.Action == unchanged {
			continue
		}
		stop := c.progress("Storing " + s.Name)
		err := entries[i].store(ctx, c, s.Exists)
		if stop(); err != nil {
			return fmt.Errorf("%s %s and those after it were not applied: %w", s.Kind, s.Name, err)
		}
		if steps[i].Done = true; !c.json {
			c.say("%s %s: %sd", s.Kind, s.Name, s.Action)
		}
	}
	return nil
}
