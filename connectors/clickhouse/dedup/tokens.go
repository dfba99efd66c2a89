package dedup

import (
	"errors"
	"fmt"
	"slices"
)

// TokenCheck says what one table remembers of a token that was first used under an earlier State.
type TokenCheck struct {
	// Now is the table's state, and Then its state at that time. Then is nil if the rows did not reach the table.
	Now  StorageTable
	Then *StorageTable
	// Forgotten says why a resend might repeat rows in the table, or is nil.
	Forgotten error
	// MayBeStale is set if the table is not replicated and its server has restarted. A crash can keep a token and lose
	// its part, so the table may drop a resend although it lacks the rows.
	MayBeStale bool
}

// Problem returns why a resend is not sure to leave the table with each row once, or nil.
func (c TokenCheck) Problem() error {
	if c.Forgotten == nil && c.MayBeStale {
		return fmt.Errorf("%s is not replicated and its server has restarted, which can keep a token but lose its rows",
			c.Now.Name)
	}
	return c.Forgotten
}

// ErrUnproven is why a resend is unsafe under State.Unproven.
var ErrUnproven = errors.New("the table is not known to deduplicate")

// CheckResendSafe returns nil if a block that was first sent under s can be resent with the same token, and otherwise
// the reason why not.
func (s State) CheckResendSafe(now State) error {
	if s.Unproven || now.Unproven {
		return ErrUnproven
	}
	for _, check := range s.CheckTokens(now) {
		if err := check.Problem(); err != nil {
			return err
		}
	}
	return nil
}

// CheckTokens returns a check for each of now.Tables. A table that the rows no longer reach does not matter.
// The resend's own parts fit in the windows too, because an insert may use only a quarter of each.
func (s State) CheckTokens(now State) []TokenCheck {
	s = s.withRoutesOf(now)
	checks := make([]TokenCheck, len(now.Tables))
	for i, table := range now.Tables {
		c := TokenCheck{Now: table, Then: s.earlierState(table, now)}
		restarted := table.mayHaveStartedAfter(s.Time.UnixMilli())
		if c.Then != nil {
			restarted = table.mayHaveStartedAfter(c.Then.Clock) || table.Uptime < c.Then.Uptime
			c.Forgotten = s.checkRoute(*c.Then, table, now)
		}
		c.MayBeStale = table.Shared == "" && restarted
		checks[i] = c
	}
	for i, c := range checks {
		if c.Then == nil {
			checks[i].Forgotten = checkNewRoute(c.Now, now, checks)
		}
	}
	return checks
}

// withRoutesOf fills in the routes of a state that the first release has stored, as far as they have not changed.
func (s State) withRoutesOf(now State) State {
	hasRoutes := len(s.Tables) == 0 || s.Tables[0].Keys != ""
	if hasRoutes || s.Queries != now.Queries || len(s.Tables) != len(now.Tables) {
		return s
	}
	s.Tables = slices.Clone(s.Tables)
	for i, table := range now.Tables {
		s.Tables[i].Views = table.Views
		s.Tables[i].Queries = table.Queries
		if s.Keys == now.Keys {
			s.Tables[i].Keys = table.Keys
		}
	}
	return s
}

// earlierState returns what s has for the same route, or else for a route into the same table that no longer exists.
func (s State) earlierState(table StorageTable, now State) *StorageTable {
	if i := slices.Index(s.Routes(), table.Route()); i >= 0 {
		return &s.Tables[i]
	}
	for i, then := range s.Tables {
		if (then.Name == table.Name || then.IsSameTable(table)) && !slices.Contains(now.Routes(), then.Route()) {
			return &s.Tables[i]
		}
	}
	return nil
}

func (s State) checkRoute(then, table StorageTable, now State) error {
	switch {
	case then.Route() != table.Route() || then.Queries != table.Queries:
		return fmt.Errorf("a materialized view before %s was renamed, replaced or changed", table.Name)
	case s.Shards != now.Shards && s.Shards != "" && now.Shards != "":
		return errors.New("the shards or their weights have changed")
	case table.KeyFromJoin != "":
		return fmt.Errorf("%s, so a resent row could land in another partition", table.KeyFromJoin)
	}
	if err := then.checkRemembers(table); err != nil {
		return fmt.Errorf("%s %w", then.Name, err)
	}
	for _, view := range now.Views {
		i := slices.IndexFunc(s.Views, func(v View) bool { return v.Name == view.Name })
		if i < 0 || !table.Route().passes(view.Name) {
			continue
		}
		if err := s.Views[i].checkSameTokens(view); err != nil {
			return fmt.Errorf("the view %s %w", view.Name, err)
		}
	}
	if then.Keys != table.Keys {
		return errors.New("a partition or sharding key, or a column that one reads, has changed")
	}
	return nil
}

// checkNewRoute is for a view that has been created since the earlier state. An attempt may have passed it all the
// same, and there is no earlier state of its table. So the token is trusted only as far as it is in the other tables.
func checkNewRoute(table StorageTable, now State, checks []TokenCheck) error {
	var hasEarlierTable, suspect bool
	for _, c := range checks {
		if c.Then != nil {
			hasEarlierTable = true
			suspect = suspect || c.Forgotten != nil || c.MayBeStale || c.Then.Server != c.Now.Server
		}
	}
	for _, view := range now.Views {
		suspect = suspect || (table.Route().passes(view.Name) && (view.Altered || view.CopiesDiffer || view.PredatesServer))
	}
	if suspect || !hasEarlierTable {
		return fmt.Errorf("a materialized view into %s was added", table.Name)
	}
	return nil
}
