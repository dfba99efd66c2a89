package admin

import (
	"context"

	"millrace/coordinator"
	"millrace/worker/api"
	"millrace/worker/configs"
	"millrace/worker/metrics"
	"millrace/worker/offsets"
)

// SetTarget pauses, resumes, stops or deletes a connector. It does not wait for the tasks, which settle their
// batches first.
func (s *Service) SetTarget(ctx context.Context, name string, target coordinator.Target) error {
	changed := false
	err := s.editConnector(ctx, name, func(c *coordinator.Connector) error {
		changed = c.Target != target
		if !changed {
			return coordinator.ErrUnchanged
		}
		if c.Target == coordinator.Deleted {
			return api.Errorf(api.Conflict, "Connector %s is being deleted; store its config again to keep it", name)
		}
		c.Target = target
		return nil
	})
	if err != nil || !changed {
		return err
	}
	if state, _ := s.cluster.State(); configs.Exists(state, name) {
		s.configs.Get(state, name).Metrics.LogEvent(metrics.EventState, "asked to be "+string(target))
	}
	return nil
}

// CommitFinalOffsets returns once Kafka holds a stopped connector's offsets as final, so that another cluster can
// go on from them.
func (s *Service) CommitFinalOffsets(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	config, state, err := s.finder.Config(ctx, name)
	if err != nil {
		return err
	}
	if state.Connectors[name].Target != coordinator.Stopped || !state.Ledgers[name].Settled() {
		return api.Errorf(api.Conflict, "Connector %s is not STOPPED yet; see its status, and try again", name)
	}
	return asUnavailable(config, offsets.CommitFinal(ctx, s.cluster, s.configs, state, name))
}

// Delete returns when the connector is gone. If a batch does not settle, it returns after a while, and the status
// shows that batch. The connector's offsets stay in etcd.
func (s *Service) Delete(ctx context.Context, name string) error {
	if err := s.SetTarget(ctx, name, coordinator.Deleted); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	// Without this, the wait could end at once on a state from before the write above.
	_, _ = s.cluster.Sync(ctx)
	_, _ = s.cluster.Await(ctx, func(state *coordinator.State) bool {
		return state.Connectors[name].Target != coordinator.Deleted
	})
	return nil
}

// Restart makes a connector's tasks start over at their next batch boundary.
func (s *Service) Restart(ctx context.Context, name string) error {
	return s.editConnector(ctx, name, func(c *coordinator.Connector) error {
		c.Restarts++
		return nil
	})
}

// editConnector changes a connector that exists. It fails at once while etcd is known to be unavailable.
func (s *Service) editConnector(ctx context.Context, name string, edit func(*coordinator.Connector) error) error {
	if err := s.cluster.Unavailable(); err != nil {
		return err
	}
	return s.cluster.EditConnector(ctx, name, func(c *coordinator.Connector) error {
		if c.Target == "" {
			return api.NoConnector(name)
		}
		return edit(c)
	})
}
