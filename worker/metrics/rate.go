package metrics

import (
	"math"
	"time"
)

// windowSeconds is how many seconds a windowedRate averages over.
const windowSeconds = 10

// windowedRate measures an amount per second over the last whole seconds. Unlike a DecayingRate, it reads zero
// soon after the flow ends. It is a ring with one slot for each second, including the current one.
type windowedRate [windowSeconds + 1]struct{ second, amount int64 }

func (w *windowedRate) add(now time.Time, amount int64) {
	slot := &w[now.Unix()%int64(len(w))]
	if slot.second != now.Unix() {
		slot.second = now.Unix()
		slot.amount = 0
	}
	slot.amount += amount
}

func (w *windowedRate) perSecond(now time.Time) float64 {
	var sum int64
	for _, slot := range w {
		if age := now.Unix() - slot.second; age >= 1 && age <= windowSeconds {
			sum += slot.amount
		}
	}
	return float64(sum) / windowSeconds
}

// decayTime is the time in which an amount's weight in a DecayingRate falls to 1/e.
const decayTime = 10 * time.Second

// DecayingRate is an exponentially weighted moving average of an amount per second.
type DecayingRate struct {
	started time.Time
	// sum is the weighted sum of all amounts as of the time updated.
	sum     float64
	updated time.Time
}

// NewDecayingRate starts to measure at now.
func NewDecayingRate(now time.Time) DecayingRate { return DecayingRate{started: now} }

func decay(age time.Duration) float64 { return math.Exp(-age.Seconds() / decayTime.Seconds()) }

// Add counts an amount at now.
func (r *DecayingRate) Add(now time.Time, amount float64) {
	r.sum = r.sum*decay(now.Sub(r.updated)) + amount
	r.updated = now
}

// PerSecond returns the rate at now.
func (r *DecayingRate) PerSecond(now time.Time) float64 {
	// Dividing by the weight of the time that was measured keeps a young rate from reading too low.
	measured := max(now.Sub(r.started), time.Second)
	weightedSeconds := decayTime.Seconds() * (1 - decay(measured))
	return r.sum * decay(now.Sub(r.updated)) / weightedSeconds
}
