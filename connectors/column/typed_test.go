package column_test

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// store returns the bytes that a column of a type holds for v.
func store(typeName string, v format.Value) ([]byte, error) {
	rows := column.Compile(&column.Table{Columns: []column.Def{{Name: "v", Type: typeName}}}, nil).NewRows()
	if err := rows.Put(0, &v); err != nil {
		return nil, err
	}
	if err := rows.EndRow(0); err != nil {
		return nil, err
	}
	body := column.Encode([]column.Span{{Rows: rows, To: 1}}, time.Time{})
	_, data, _ := bytes.Cut(bytes.Join(body.Parts, nil), []byte(typeName))
	return data, nil
}

func text(s string) format.Value { return format.OfText([]byte(s)) }

func decimal(t *testing.T, unscaled string, scale int) format.Value {
	var b format.Builder
	if err := b.AddDecimal("", []byte(unscaled), scale); err != nil {
		t.Fatal(err)
	}
	return *b.Root()
}

// A value from a schema must give what its spelling does, which the tests of package mapping check
// against the server. An empty spelling stands for a bad record.
func TestTypedValues(t *testing.T) {
	millis := format.OfTime(format.Instant, 1700000000123, format.Millis)
	const long = "\x01\x00\x00\x00\x00\x00\x00\x00\x00"
	for _, c := range []struct {
		typeName string
		value    format.Value
		spelling string
	}{
		{"DateTime64(9, 'UTC')", millis, "2023-11-14 22:13:20.123"},
		{"DateTime64(3, 'Asia/Tokyo')", format.OfTime(format.Instant, -1, format.Micros), "1969-12-31T23:59:59.999Z"},
		{"DateTime('Asia/Tokyo')", format.OfTime(format.Local, 1700000000, format.Seconds), "2023-11-14 22:13:20"},
		{"DateTime('Asia/Tokyo')", format.OfDate(19737), "2024-01-15"},
		{"DateTime", format.OfDate(math.MaxInt64), ""},
		{"DateTime", format.OfTime(format.Clock, 5, format.Seconds), ""},
		{"Date", millis, "2023-11-14"},
		{"Date32", format.OfDate(-1), "1969-12-31"},
		{"Date", format.OfDate(-1), ""},
		{"Int64", millis, "1700000000123"},
		{"Int64", format.Value{Kind: format.Instant, N: 1e11, Scale: 9}, ""},
		{"Float64", millis, "1700000000123"},
		{"String", millis, "2023-11-14T22:13:20.123Z"},
		{"String", format.OfDate(19737), "2024-01-15"},
		{"String", format.OfTime(format.Clock, -3661500, format.Millis), "-01:01:01.5"},
		{"Time64(6)", format.OfTime(format.Clock, 3661500, format.Millis), "01:01:01.5"},
		{"Decimal(9, 2)", decimal(t, "\x07\xcf", 2), "19.99"},
		{"Decimal(9, 1)", decimal(t, "\xff\x6a", 2), "-1.5"},
		{"Decimal(38, 2)", decimal(t, long, 2), "184467440737095516.16"},
		{"Decimal(9, 0)", decimal(t, "\x07", -2), "700"},
		{"Decimal(9, 2)", decimal(t, long, 2), ""},
		{"String", decimal(t, "\xfb", 3), "-0.005"},
		{"String", decimal(t, "\xfb", 20), "-0.00000000000000000005"},
		{"Decimal(18, 10)", format.OfFloat32(0.1), "0.1"},
		{"Decimal(9, 2)", format.OfFloat64(1.005), "1.01"},
		{"UInt64", format.OfFloat64(1 << 63), "9223372036854775808"},
		{"Int64", format.OfFloat64(0.5), ""},
		{"Int64", format.OfFloat64(math.NaN()), ""},
		{"Float32", format.OfFloat64(1e300), ""},
		{"String", format.OfFloat32(0.1), "0.1"},
		{"UInt64", format.OfUint(math.MaxUint64), "18446744073709551615"},
		{"Float64", format.OfUint(math.MaxUint64), "18446744073709551615"},
		{"Int64", format.OfUint(math.MaxUint64), ""},
		{"Enum8('a' = 1, 'b' = 2)", format.OfSymbol("b", 1), "b"},
		{"Enum8('a' = 1, 'b' = 2)", format.OfSymbol("c", 1), ""},
		{"UInt8", format.OfSymbol("c", 3), "3"},
		{"String", format.OfSymbol("c", 3), "c"},
		{"UUID", format.OfBytes([]byte("0123456789abcdef")), "30313233-3435-3637-3839-616263646566"},
		{"IPv4", format.OfBytes([]byte{192, 0, 2, 1}), "192.0.2.1"},
	} {
		got, err := store(c.typeName, c.value)
		if c.spelling == "" {
			if fault.KindOf(err) != fault.BadRecord {
				t.Errorf("%s into %s: got %x, %v, want a bad record", &c.value, c.typeName, got, err)
			}
			continue
		}
		want, spellingErr := store(c.typeName, text(c.spelling))
		if err != nil || spellingErr != nil || !bytes.Equal(got, want) {
			t.Errorf("%s into %s: got %x, %v, want %x, %v", &c.value, c.typeName, got, err, want, spellingErr)
		}
	}
}

func littleEndian(data []byte) *big.Int {
	n := new(big.Int)
	for i := len(data) - 1; i >= 0; i-- {
		n.Lsh(n, 8).Add(n, big.NewInt(int64(data[i])))
	}
	if data[len(data)-1] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return n
}

func TestNumbersAgreeWithTheStandardLibrary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	digits := func() (s string) {
		for range 1 + r.IntN(1+r.IntN(24)) {
			s += string("0123456789009955"[r.IntN(16)])
		}
		return s
	}
	for range 20_000 {
		s := []string{"", "-"}[r.IntN(2)] + digits()
		endings := []string{"", "." + digits(), "." + digits(), fmt.Sprint("e", r.IntN(20)-10)}
		s += endings[r.IntN(4)]
		if r.IntN(4) == 0 { // next to the middle between two float32s, where rounding twice goes wrong
			low := r.Float32() * 1000
			s = strconv.FormatFloat((float64(low)+float64(math.Nextafter32(low, 2000)))/2, 'f', 13+r.IntN(4), 64)
		}
		double, _ := strconv.ParseFloat(s, 64)
		single, _ := strconv.ParseFloat(s, 32)
		exact, _ := new(big.Rat).SetString(s)
		rounded, _ := new(big.Int).SetString(strings.Replace(exact.FloatString(3), ".", "", 1), 10)
		for typeName, want := range map[string]*big.Int{
			"Float64":        big.NewInt(int64(math.Float64bits(double))),
			"Float32":        big.NewInt(int64(int32(math.Float32bits(float32(single))))),
			"Decimal(76, 3)": rounded,
		} {
			if got, err := store(typeName, text(s)); err != nil || littleEndian(got).Cmp(want) != 0 {
				t.Fatalf("%s into %s: got %x, %v, want %x", s, typeName, got, err, want)
			}
		}
	}
}

func TestTimesAgreeWithTheStandardLibrary(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 30_000 {
		s := []byte(time.Unix(r.Int64N(350*365*86400)-69*365*86400, r.Int64N(1e9)).UTC().Format("2006-01-02T15:04:05.000Z"))
		if r.IntN(2) == 0 {
			s[2+r.IntN(17)] = "0123456789/:-.,;\xb0"[r.IntN(17)]
		}
		want, wantErr := time.Parse(time.RFC3339, string(s))
		got, err := store("DateTime64(3)", text(string(s)))
		if (err == nil) != (wantErr == nil) || err == nil && littleEndian(got).Int64() != want.UnixMilli() {
			t.Fatalf("%s: got %x, %v, want %v, %v", s, got, err, want, wantErr)
		}
	}
}

func TestUUIDTakesOnlyHexadecimalDigits(t *testing.T) {
	for place := range 36 {
		for c := range 256 {
			s := []byte("61f0c404-5cb3-11e7-907b-a6006ad3dba0")
			valid := s[place] == byte(c) || s[place] != '-' && strings.ContainsRune("0123456789abcdefABCDEF", rune(c))
			s[place] = byte(c)
			got, err := store("UUID", format.OfText(s))
			want, _ := store("UUID", text(strings.ReplaceAll(string(s), "-", "")))
			if valid != (err == nil) || valid && !bytes.Equal(got, want) {
				t.Fatalf("%q: got %x, %v", s, got, err)
			}
		}
	}
}

func FuzzTypeNames(f *testing.F) {
	for _, seed := range []string{
		"Map(LowCardinality(String), Array(Tuple(`a b` Enum8('x\\'' = 1), c DateTime64(3, 'UTC'))))", "Tuple()",
		"Decimal(9, 2)", "Variant(Point, Time64(3))",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typeName string) {
		if strings.Contains(typeName, "FixedString") || strings.Contains(typeName, "QBit") { // the server bounds their sizes
			return
		}
		if _, err := store(typeName, text("1")); err != nil && fault.KindOf(err) == fault.Transient {
			t.Errorf("%q: %v has no kind", typeName, err)
		}
	})
}
