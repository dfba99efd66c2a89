package assign

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"millrace/internal/topic"
)

func partitionsOf(name string, partitions int) Set {
	var set Set
	for n := range partitions {
		set = append(set, topic.Partition{Topic: name, Number: int32(n)})
	}
	return set
}

func names(prefix string, n int) []string {
	var list []string
	for i := range n {
		list = append(list, fmt.Sprintf("%s%03d", prefix, i))
	}
	return list
}

// adopt takes on plans as workers would, and returns the partitions that changed worker.
func adopt(s *Snapshot, plans []Plan) []Move {
	var moves []Move
	for i, plan := range plans {
		c := &s.Connectors[i]
		before := owners(c.Plan)
		for p, worker := range owners(plan) {
			if before[p] != "" && before[p] != worker {
				moves = append(moves, Move{Connector: c.Name, Partition: p, From: before[p], To: worker})
			}
		}
		plan.Tasks = slices.DeleteFunc(plan.Tasks, func(t Task) bool { return len(t.Partitions) == 0 })
		c.Plan, c.Journals = plan, nil
		for _, task := range plan.Tasks {
			c.Journals = append(c.Journals, task.ID)
		}
	}
	return moves
}

func owners(plan Plan) map[topic.Partition]string {
	owner := map[topic.Partition]string{}
	for _, task := range plan.Tasks {
		for _, p := range task.Partitions {
			owner[p] = task.Worker
		}
	}
	return owner
}

func checkPlans(t *testing.T, s Snapshot, plans []Plan) {
	t.Helper()
	for i, plan := range plans {
		c := s.Connectors[i]
		var all []topic.Partition
		var sizes, ids []int
		for _, task := range plan.Tasks {
			if slices.Contains(ids, task.ID) || !slices.Contains(s.Workers, task.Worker) {
				t.Fatalf("%s: bad task in %+v", c.Name, plan)
			}
			ids = append(ids, task.ID)
			all = append(all, task.Partitions...)
			if len(task.Partitions) > 0 {
				sizes = append(sizes, len(task.Partitions))
			}
		}
		if len(all) != len(c.Partitions) || !slices.Equal(NewSet(all...), c.Partitions) {
			t.Fatalf("%s: not every partition once in %+v", c.Name, plan)
		}
		if c.TasksMax > 0 && len(sizes) > c.TasksMax || plan.Pin == 0 && slices.Max(sizes)-slices.Min(sizes) > 1 {
			t.Fatalf("%s: shares %v with tasks.max %d", c.Name, sizes, c.TasksMax)
		}
		for _, id := range c.Journals {
			if !slices.Contains(ids, id) {
				t.Fatalf("%s: journal %d has no worker", c.Name, id)
			}
		}
	}
}

func spread(s Snapshot) int {
	totals := make([]int, len(s.Workers))
	for _, c := range s.Connectors {
		for _, task := range c.Plan.Tasks {
			totals[slices.Index(s.Workers, task.Worker)] += len(task.Partitions)
		}
	}
	return slices.Max(totals) - slices.Min(totals)
}

func TestPlansAreEvenAndStableThroughChurn(t *testing.T) {
	for seed := range uint64(400) {
		rng := rand.New(rand.NewPCG(seed, 1))
		capped := seed%2 == 0
		s := Snapshot{Workers: names("w", 1+rng.IntN(5))}
		for _, name := range names("c", 1+rng.IntN(8)) {
			c := Connector{Name: name, Partitions: partitionsOf("t", 1+rng.IntN(12))}
			if capped {
				c.TasksMax = rng.IntN(4)
			}
			s.Connectors = append(s.Connectors, c)
		}
		for step := range 8 {
			plans := Plans(s)
			checkPlans(t, s, plans)
			adopt(&s, plans)
			if !capped && spread(s) > 2 {
				t.Fatalf("seed %d: totals differ by %d", seed, spread(s))
			}
			for i, plan := range Plans(s) {
				if !plan.Equal(s.Connectors[i].Plan) {
					t.Fatalf("seed %d: an adopted plan changed from %+v to %+v", seed, s.Connectors[i].Plan, plan)
				}
			}
			switch at := rng.IntN(len(s.Workers)); rng.IntN(3) {
			case 0:
				s.Workers = append(s.Workers, fmt.Sprint("x", step))
			case 1:
				c := &s.Connectors[rng.IntN(len(s.Connectors))]
				c.Partitions = partitionsOf("t", 1+rng.IntN(12))
			default:
				if len(s.Workers) > 1 {
					s.Workers = slices.Delete(s.Workers, at, at+1)
				}
			}
		}
	}
}

func TestOnlyWhatMustMoveMoves(t *testing.T) {
	sizes := []struct{ connectors, partitions, workers int }{{1, 12, 3}, {1, 7, 2}, {12, 1, 3}, {6, 4, 2}, {10, 6, 4}}
	for _, size := range sizes {
		s := Snapshot{Workers: names("w", size.workers)}
		for _, name := range names("c", size.connectors) {
			s.Connectors = append(s.Connectors, Connector{Name: name, Partitions: partitionsOf("t", size.partitions)})
		}
		adopt(&s, Plans(s))
		s.Workers = append(s.Workers, "x")
		moves := adopt(&s, Plans(s))
		if want := size.connectors * size.partitions / len(s.Workers); len(moves) != want || spread(s) > 1 {
			t.Errorf("%+v: a join made %d moves, want %d; totals differ by %d", size, len(moves), want, spread(s))
		}
		s.Workers = s.Workers[1:]
		for _, move := range adopt(&s, Plans(s)) {
			if move.From != "w000" {
				t.Errorf("%+v: %+v, though only w000 left", size, move)
			}
		}
	}
}

func TestJournalsKeepAWorkerUntilEmpty(t *testing.T) {
	both := partitionsOf("t", 2)
	s := Snapshot{Workers: []string{"a", "b"}, Connectors: []Connector{{Name: "c", Partitions: both}}}
	adopt(&s, Plans(s))
	for _, c := range []struct {
		name              string
		workers, draining []string
		want              []Task
	}{
		{"drain", []string{"a"}, []string{"b"}, []Task{{0, "a", both}, {1, "b", nil}}},
		{"loss", []string{"a"}, nil, []Task{{0, "a", both}, {1, "a", nil}}},
		{"replacement", []string{"a", "z"}, nil, []Task{{0, "a", both[:1]}, {1, "z", both[1:]}}},
		{"nobody", nil, nil, []Task{{0, "", nil}, {1, "", nil}}},
	} {
		s.Workers, s.Draining = c.workers, c.draining
		if got := Plans(s)[0]; !got.Equal(Plan{Tasks: c.want}) {
			t.Errorf("%s: got %+v, want %+v", c.name, got.Tasks, c.want)
		}
	}
}

func TestRebalance(t *testing.T) {
	for _, c := range []struct {
		name            string
		mib             []float64 // even partitions start on a, odd ones on b
		tasksMax, moves int
	}{
		{"even", []float64{5, 5.2, 5.1, 4.9}, 0, 0},
		{"idle", []float64{0, 0, 0, 0}, 0, 0},
		{"one hot partition", []float64{9, 0, 0, 0}, 0, 0},
		{"a load that has faded", []float64{9, 0, 1e-7, 0}, 0, 0},
		{"two hot partitions together", []float64{9, 0, 9, 0}, 0, 1},
		{"only a swap helps", []float64{6, 4, 5, 3}, 0, 2},
		{"tasks.max", []float64{9, 0, 9, 0}, 1, 0},
	} {
		connector := Connector{Name: "c", TasksMax: c.tasksMax, Partitions: partitionsOf("t", 4)}
		s := Snapshot{Workers: []string{"a", "b"}, Connectors: []Connector{connector}}
		adopt(&s, Plans(s))
		loads := Loads{"c": {}}
		for n, mib := range c.mib {
			loads["c"][topic.Partition{Topic: "t", Number: int32(n)}] = mib * (1 << 20)
		}
		plans, moves := Rebalance(s, loads)
		checkPlans(t, s, plans)
		if made := adopt(&s, plans); len(moves) != c.moves || len(made) != c.moves {
			t.Errorf("%s: reported %+v and made %+v, want %d", c.name, moves, made, c.moves)
		}
		if _, again := Rebalance(s, loads); len(again)+len(adopt(&s, Plans(s))) > 0 {
			t.Errorf("%s: the result did not hold", c.name)
		}
		s.Workers = append(s.Workers, "z")
		if plan := Plans(s)[0]; plan.Pin != 0 {
			t.Errorf("%s: the pin outlived a join", c.name)
		}
	}
}

func BenchmarkPlans(b *testing.B) {
	for _, change := range []struct {
		name          string
		before, after int
	}{{"first", 0, 100}, {"steady", 100, 100}, {"join", 99, 100}, {"leave", 101, 100}, {"double", 50, 100}} {
		s := Snapshot{Workers: names("w", change.before)}
		for _, name := range names("c", 1000) {
			s.Connectors = append(s.Connectors, Connector{Name: name, Partitions: partitionsOf("events-"+name, 50)})
		}
		adopt(&s, Plans(s))
		s.Workers = names("w", change.after)
		b.Run(change.name, func(b *testing.B) {
			for b.Loop() {
				Plans(s)
			}
		})
	}
}
