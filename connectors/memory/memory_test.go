package memory

import "testing"

// pool is a Source with a fixed number of bytes.
type pool struct{ free int64 }

func (p *pool) Take(taken, n int64) error {
	if n > p.free {
		return &ShortError{Need: taken + n}
	}
	p.free -= n
	return nil
}

func (p *pool) Give(n int64) { p.free += n }

func TestAMeterTakesOnlyWhatExceedsItsGrant(t *testing.T) {
	source := &pool{free: 100}
	m := NewMeter(source, 50)
	if err := m.Use(80); err != nil || source.free != 70 {
		t.Errorf("the source has %d bytes left, and the error is %v", source.free, err)
	}
	if m.Offer(71) || m.Short() != nil {
		t.Error("an offer that does not fit must fail without being reported")
	}
	if err := m.Use(71); !IsShort(err) || !IsShort(m.Short()) || m.Short() != nil {
		t.Errorf("got %v, want a shortage that Short reports once", err)
	}
	m.Close()
	if source.free != 100 {
		t.Errorf("after Close, the source has %d bytes", source.free)
	}
}
