package format_test

import (
	"testing"

	"millrace/connectors/format"
	"millrace/internal/testbed"
)

func TestFieldPrefersTheExactNameAndSkipsNestedFields(t *testing.T) {
	var b format.Builder
	row, err := b.Open("", format.Object)
	testbed.Must(t, err)
	user, err := b.Open("user", format.Object)
	testbed.Must(t, err)
	testbed.Must(t, b.Add("id", format.OfInt(1)))
	b.Close(user)
	testbed.Must(t, b.Add("ID", format.OfInt(2)))
	testbed.Must(t, b.Add("id", format.OfInt(3)))
	root := b.Close(row)

	if got, want := string(root.AppendJSON(nil)), `{"user":{"id":1},"ID":2,"id":3}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if exact, otherCase := root.Field("id"), root.Field("Id"); exact.N != 3 || otherCase.N != 2 {
		t.Errorf("id is %s and Id is %s", exact, otherCase)
	}
}

func TestDecimalsKeepTheirScale(t *testing.T) {
	for scale, want := range map[int]string{2: "-1.50", 20: "-0.00000000000000000150", -1: "-150e1", 256: "-150e-256"} {
		var b format.Builder
		testbed.Must(t, b.AddDecimal("", []byte{0xff, 0x6a}, scale))
		if got := string(b.Root().AppendText(nil)); got != want {
			t.Errorf("scale %d: got %s, want %s", scale, got, want)
		}
	}
}

func TestTimePart(t *testing.T) {
	clock := format.OfTime(format.Clock, 3723, format.Seconds)
	negative := format.OfTime(format.Clock, -1500, format.Millis)
	for _, c := range []struct {
		value  format.Value
		name   string
		ofDay  bool
		want   int64
		absent bool
	}{
		{value: format.OfDate(31), name: "month", want: 2},
		{value: format.OfDate(31), name: "seconds", absent: true},
		{value: clock, name: "seconds", want: 3723},
		{value: clock, name: "minutes", absent: true},
		{value: clock, name: "seconds", ofDay: true, want: 3},
		{value: clock, name: "minutes", ofDay: true, want: 2},
		{value: negative, name: "seconds", want: -1},
		{value: negative, name: "nanos", want: -5e8},
	} {
		if got, ok := c.value.TimePart(c.name, c.ofDay); got != c.want || ok == c.absent {
			t.Errorf("%+v: got %d, %t", c, got, ok)
		}
	}
}
