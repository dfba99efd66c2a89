package dedup

import (
	"errors"
	"slices"
)

// View is the state of one materialized view, on the server that was queried.
//
// A view passes an insert's token on to its table with a suffix of its own. Before release 25.5 the suffix is the
// view's UUID. Since then it is the view's name, except that it is the UUID again from any ALTER of the view until the
// server restarts. So an altered view and an unaltered copy of it do not recognize each other's tokens.
type View struct {
	Name string `json:"name"`
	// Copy is a digest of the server and the view's UUID.
	Copy string `json:"copy"`
	// Version is a digest of the view's last change.
	Version string `json:"version"`
	// Altered says that the view may have been altered since the server started.
	Altered bool `json:"altered,omitempty"`
	// AlterLogged says that it is sure to have been: the query log shows that its last change was an ALTER.
	AlterLogged bool `json:"alter_logged,omitempty"`
	// Unlogged says that the view's last change is too recent for the query log to show what it was.
	Unlogged bool `json:"unlogged,omitempty"`
	// UUID is set on a release whose views always use it as the suffix.
	UUID string `json:"uuid,omitempty"`
	// CopiesDiffer says that a load balancer or a Distributed table may send an insert to a replica whose copy of the
	// view uses another suffix than this one.
	CopiesDiffer bool `json:"copies_differ,omitempty"`

	// ServerStarted is when the server started, in Unix milliseconds. It may be up to a second too late. The first
	// release did not store it.
	ServerStarted int64 `json:"server_started,omitempty"`

	// PredatesServer says that the server is sure to have started since the view's last change. It is not stored,
	// because it is only read from the later of two states.
	PredatesServer bool `json:"-"`
}

// TokenSuffix is equal for copies of a view that recognize each other's tokens.
func (v View) TokenSuffix() string {
	if v.Altered || v.Unlogged {
		return v.Copy
	}
	return v.UUID
}

// checkSameTokens returns why the view may use another suffix than under v, as a phrase that follows its name.
func (v View) checkSameTokens(now View) error {
	sameCopy := v.Copy == now.Copy
	switch {
	case v.CopiesDiffer || now.CopiesDiffer:
		return errors.New("does not mark tokens alike on all replicas that an insert may reach; " +
			"drop it, and create it ON CLUSTER")
	case sameCopy && v.AlterLogged && now.AlterLogged:
		return nil
	case sameCopy && v.Version != now.Version:
		return errors.New("was altered")
	case now.UUID != "" && v.UUID != now.UUID && !sameCopy:
		return errors.New("has another UUID, as on another replica or when it is made again, " +
			"and before ClickHouse 25.5 only a view with the same UUID knows its tokens")
	case now.UUID != "":
		return nil
	case sameCopy && !v.Altered && !v.Unlogged && v.serverRestarted(now):
		return nil
	case v.Unlogged && (!sameCopy || v.serverRestarted(now)), now.Unlogged && !sameCopy:
		return errors.New("was created or altered just before, and system.query_log did not yet say which")
	case v.Altered != now.Altered || (v.Altered && (!sameCopy || v.serverRestarted(now))):
		return errors.New("may have been altered since its server started (system.query_log does not rule it out), " +
			"and then no other replica, restarted server or new view knows its tokens")
	}
	return nil
}

// serverRestarted reports whether the server of the same copy has started again since v, which was not older than it.
func (v View) serverRestarted(now View) bool {
	const rounding = 1100
	return now.PredatesServer || (v.ServerStarted != 0 && now.ServerStarted > v.ServerStarted+rounding)
}

// ViewsToAlter returns the views of now that passed tokens on with their UUID under s, and have gone back to their name
// because their server has restarted. Any ALTER makes such a view recognize the tokens of s again.
func (s State) ViewsToAlter(now State) (names []string) {
	for _, view := range now.Views {
		usedUUID := func(then View) bool {
			isSame := then.Copy == view.Copy && then.Version == view.Version
			return isSame && then.AlterLogged && !then.CopiesDiffer && then.serverRestarted(view)
		}
		if !view.CopiesDiffer && slices.ContainsFunc(s.Views, usedUUID) {
			names = append(names, view.Name)
		}
	}
	return names
}
