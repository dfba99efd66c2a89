package coordinator

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"millrace/internal/testbed"
)

func TestAnOwnerIsFenced(t *testing.T) {
	for name, lose := range map[string]func(t *testing.T, a, b testWorker){
		"by the end of its lease": func(t *testing.T, a, _ testWorker) { testbed.Must(t, a.Leave(t.Context())) },
		"by its own next task":    func(_ *testing.T, a, _ testWorker) { a.own(0) },
		"by the next owner": func(t *testing.T, a, b testWorker) {
			testbed.Must(t, errors.Join(a.plan("b"), a.Disown(t.Context(), "c", 0)))
			if _, journal := b.own(0); len(journal.Checkpoints) != len(partitions) {
				t.Errorf("the next owner got %+v", journal)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := newPair(t)
			o, _ := a.claim(0)
			testbed.Must(t, errors.Join(o.Save(t.Context(), journalAt(20)), o.Fence(t.Context())))
			lose(t, a, b)
			_, parked := o.Move(t.Context(), journalAt(30), partitions, nil)
			for _, err := range []error{o.Fence(t.Context()), o.Save(t.Context(), journalAt(30)), parked} {
				if !errors.Is(err, ErrFenced) {
					t.Errorf("got %v", err)
				}
			}
			b.expectOffset(20)
		})
	}
}

func TestAJournalIsNotTakenFromItsOwner(t *testing.T) {
	a, b := newPair(t)
	o, _ := a.claim(0)
	testbed.Must(t, errors.Join(a.plan("b"), b.Disown(t.Context(), "c", 0)))
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, _, err := b.Own(ctx, "c", 0); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	testbed.Must(t, o.Fence(t.Context()))
}

func TestWritesWithoutAReplyAreAppliedOnce(t *testing.T) {
	for _, outcome := range []string{"applied", "lost", "late"} {
		t.Run(outcome, func(t *testing.T) {
			a, b := newPair(t)
			var late []func() error
			loseReply := func() {
				a.interceptNext(func(apply func() error) {
					switch outcome {
					case "applied":
						testbed.Must(t, apply())
					case "late":
						late = append(late, apply)
					}
				})
			}
			loseReply()
			o, journal := a.own(0)
			loseReply()
			journal, err := o.Move(t.Context(), journal, nil, partitions)
			if err != nil || len(journal.Checkpoints) != len(partitions) {
				t.Fatalf("the claim gave %+v, %v", journal, err)
			}
			loseReply()
			testbed.Must(t, errors.Join(o.Save(t.Context(), journalAt(20)), o.Save(t.Context(), journalAt(30))))
			loseReply()
			journal, err = o.Move(t.Context(), journalAt(40), partitions[:1], nil)
			for _, apply := range late {
				err = errors.Join(err, apply())
			}
			testbed.Must(t, errors.Join(err, o.Save(t.Context(), journal)))
			b.expectOffset(40)
			ledger := b.sync().Ledgers["c"]
			if len(ledger.Parked) != 1 || len(ledger.Held[0]) != 2 || len(journal.Checkpoints) != 2 {
				t.Errorf("the ledger is %+v, and the journal %+v", ledger, journal)
			}
		})
	}
}

func TestALateRequestTakesNoJournalThatItsWorkerHasGivenUp(t *testing.T) {
	a, b := newPair(t)
	ctx, giveUp := context.WithCancel(t.Context())
	var late func() error
	a.interceptNext(func(apply func() error) {
		late = apply
		giveUp()
	})
	if _, _, err := a.Own(ctx, "c", 0); err == nil {
		t.Fatal("the request was answered")
	}
	testbed.Must(t, errors.Join(a.plan("b"), a.Disown(t.Context(), "c", 0), late()))
	b.own(0)
}

func TestRacingClaimsLeaveEachOffsetInOnePlace(t *testing.T) {
	a, b := newPair(t)
	var racers sync.WaitGroup
	var loaded [2]int64
	for task, n := range []testWorker{a, b} {
		o, journal := n.own(task)
		racers.Go(func() {
			for range 30 {
				var err error
				journal, err = o.Move(t.Context(), journal, nil, partitions)
				if err == nil && len(journal.Checkpoints) > 0 {
					loaded[task]++
					journal, err = o.Move(t.Context(), journalAt(journal.Checkpoints[partitions[0]].Offset+1), partitions, nil)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	racers.Wait()
	// Had both held the partitions at once, one step would have overwritten another.
	a.expectOffset(10 + loaded[0] + loaded[1])
	if ledger := a.sync().Ledgers["c"]; !ledger.Settled() || loaded[0]+loaded[1] == 0 {
		t.Errorf("the ledger is %+v after %v steps", ledger, loaded)
	}
}

func TestAClaimLosesToAPause(t *testing.T) {
	a, b := newPair(t)
	o, journal := a.own(0)
	a.interceptNext(func(apply func() error) {
		b.setTarget(Paused)
		testbed.Must(t, apply())
	})
	journal, err := o.Move(t.Context(), journal, nil, partitions)
	if err != nil || len(journal.Checkpoints) > 0 || !b.sync().Ledgers["c"].Settled() {
		t.Errorf("claimed %v, %v", journal.Checkpoints, err)
	}
}
