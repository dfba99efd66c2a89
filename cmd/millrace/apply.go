package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"millrace/connectors"
	"millrace/worker/api"
)

// maxShownValue is how many characters of a config value apply prints.
const maxShownValue = 100

// The actions of a step.
const (
	create    = "create"
	update    = "update"
	unchanged = "unchanged"
)

// step is what apply does about one resource.
type step struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Action string `json:"action"`
	// Done is set once a change is stored.
	Done bool `json:"done"`
	api.ConfigDiff
}

func newApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update connectors and pipes from files",
		Long: "Create or update connectors and pipes from YAML or JSON. " +
			"All are checked before any is changed, and none is deleted.",
		Args: cobra.NoArgs,
	}
	paths := cmd.Flags().StringArrayP("file", "f", nil, "a file, a folder, or - for stdin; may be repeated")
	checkOnly := cmd.Flags().Bool("check", false,
		"test the brokers, logins, tables and a sample of messages, and change nothing")
	allowVariables(cmd, "check")
	_ = cmd.MarkFlagRequired("file")
	return clientCommand(cmd, func(ctx context.Context, c *invocation, _ []string) error {
		entries, err := readEntries(*paths, cmd.InOrStdin())
		if err != nil {
			return err
		}
		steps, err := planSteps(ctx, c, entries, *checkOnly)
		if err != nil {
			return err
		}
		switch {
		case slices.ContainsFunc(steps, func(s step) bool { return len(s.Problems) > 0 }):
			err = exitf(exitFinding, "there are problems; nothing was changed")
		case *checkOnly:
			c.note("All checks pass; nothing was changed")
		default:
			err = runSteps(ctx, c, entries, steps)
		}
		// Without --json, each step has been printed already.
		return errors.Join(err, c.show(steps, func() {}))
	})
}

// planSteps checks every entry, and returns one step for each.
func planSteps(ctx context.Context, c *invocation, entries []entry, thorough bool) ([]step, error) {
	var steps []step
	for _, e := range entries {
		stop := c.progress("Checking " + e.name())
		diff, err := e.check(ctx, c, thorough)
		stop()
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", e.kind, e.name(), err)
		}
		s := step{Kind: e.kind, Name: e.name(), Action: actionFor(diff), ConfigDiff: diff}
		// If the servers of a connector that stays as it is are down, that must not hold up the other connectors.
		if s.Action == unchanged && !thorough {
			s.Problems = s.Problems[:0]
		}
		s.Problems = append(s.Problems, s.overlaps(steps)...)
		steps = append(steps, s)
		if !c.json {
			s.print(c.output)
		}
	}
	// The feeds were needed only to find overlaps, and are no part of the output.
	for i := range steps {
		steps[i].NewFeeds = nil
	}
	return steps, nil
}

func actionFor(diff api.ConfigDiff) string {
	switch {
	case !diff.Exists:
		return create
	case len(diff.Changes) == 0:
		return unchanged
	}
	return update
}

// overlaps compares a connector with the connectors of the earlier steps. The worker cannot, since none is stored yet.
func (s step) overlaps(earlier []step) connectors.Problems {
	for _, other := range earlier {
		for _, topic := range slices.Sorted(maps.Keys(s.NewFeeds)) {
			own, _ := s.NewFeeds.Current(topic)
			theirs, ok := other.NewFeeds.Current(topic)
			if !ok || own.Allowed || !own.Overlaps(theirs) {
				continue
			}
			message := fmt.Sprintf("connector %s would load topic %s into %s too, so its rows would come twice. "+
				"If the two load different rows, set overlap=allow. "+
				"To replace one by the other, stop it and set start.from=connector:%[1]s",
				other.Name, topic, theirs.Target.TablePattern)
			return connectors.Problems{{Key: "overlap", Message: message}}
		}
	}
	return nil
}

func (s step) print(o output) {
	o.printf("%s %s: %s", s.Kind, s.Name, s.Action)
	for _, change := range s.Changes {
		switch {
		case change.Key == "name": // It is in the line above.
		case change.From == nil:
			o.printf("  + %s: %q", change.Key, shorten(*change.To, maxShownValue))
		case change.To == nil:
			o.printf("  - %s", change.Key)
		default:
			o.printf("  ~ %s: %q -> %q", change.Key, shorten(*change.From, maxShownValue), shorten(*change.To, maxShownValue))
		}
	}
	for _, problem := range s.Problems {
		o.printf("  ! %s: %s", problem.Key, problem.Message)
	}
}

// runSteps stores the entries that have changed, and marks their steps as done.
func runSteps(ctx context.Context, c *invocation, entries []entry, steps []step) error {
	for i, s := range steps {
		if s.Action == unchanged {
			continue
		}
		stop := c.progress("Storing " + s.Name)
		err := entries[i].store(ctx, c, s.Exists)
		stop()
		if err != nil {
			return fmt.Errorf("%s %s and those after it were not applied: %w", s.Kind, s.Name, err)
		}
		steps[i].Done = true
		if !c.json {
			c.printf("%s %s: %sd", s.Kind, s.Name, s.Action) // "created" or "updated"
		}
	}
	return nil
}
