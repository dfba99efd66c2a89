package mapping_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"millrace/connectors/fault"
	"millrace/connectors/format/formats"
	"millrace/connectors/mapping"
	"millrace/connectors/record"
	"millrace/connectors/transform"
	"millrace/internal/testbed"
)

// values holds, under each type (and layout or overflow), lines of "JSON => stored value" or
// "JSON => ! cause". "narrow" and "wide" mark the lines that depend on the server's range for DateTime64.
const values = `
# UInt8
7 => 7
"7" => 7
" 007 " => 7
7.0 => 7
7e0 => 7
700e-2 => 7
-0 => 0
true => 1
"true" => 1
255 => 255
null => 0
"" => 0
300 => ! out of range
256 => ! 256 does not fit UInt8
-1 => ! out of range
7.5 => ! fraction
1e-999999999999 => ! fraction
1e999999999999 => ! out of range
0e999999999999 => 0
"x" => ! "x"
"1,234" => ! separators
[1] => ! not a number
NaN => ! not a number
# Int8
-128 => -128
-129 => ! out of range
128 => ! out of range
# Int64
-9223372036854775808 => -9223372036854775808
9223372036854775807 => 9223372036854775807
9223372036854775808 => ! out of range
-9223372036854775809 => ! out of range
9007199254740993.0 => 9007199254740993
# UInt64
18446744073709551615 => 18446744073709551615
"18446744073709551615" => 18446744073709551615
18446744073709551616 => ! out of range
36893488147419103232 => ! out of range
# Int128
-1 => -1
-170141183460469231731687303715884105728 => -170141183460469231731687303715884105728
170141183460469231731687303715884105728 => ! out of range
# UInt256
115792089237316195423570985008687907853269984665640564039457584007913129639935 => ` +
	`115792089237316195423570985008687907853269984665640564039457584007913129639935
115792089237316195423570985008687907853269984665640564039457584007913129639936 => ! out of range
-1 => ! out of range
# Decimal(9, 2)
19.99 => 19.99
"19.99" => 19.99
1.005 => 1.01
-1.005 => -1.01
1.004999999999999999999999 => 1
0.005 => 0.01
5e-3 => 0.01
5e-4 => 0
1.5e3 => 1500
9999999.994 => 9999999.99
9999999.995 => ! out of range
"99999999999.99" => ! column "v"
"1,5" => ! not a number
# Decimal(76, 38)
-12345678901234567890123456789012345678.12345678901234567890123456789012345678 => ` +
	`-12345678901234567890123456789012345678.12345678901234567890123456789012345678
0.1 => 0.1
1e38 => ! out of range
# Float64
0.1 => 0.1
"1e3" => 1000
9007199254740993 => 9007199254740992
-0.0 => -0
"NaN" => nan
"-Infinity" => -inf
Infinity => inf
-Infinity => -inf
-inf => -inf
+Inf => inf
nan => nan
1e999 => ! out of range
"0x10" => ! not a number
"1_0" => ! not a number
# Float32
1.1 => 1.1
16777217 => 16777216
16777217.000000001 => 16777218
1e39 => ! out of range
# BFloat16
1.5 => 1.5
1.006 => 1.0078125
3.4e38 => ! out of range
# Bool
true => true
0 => false
1 => true
"TRUE" => true
"False" => false
"1" => true
2 => ! not true
"yes" => true
"t" => true
"F" => false
"N" => false
"Off" => false
"maybe" => ! not true
# String
"a\"\\\/\u00e9\ud83d\ude00" => a"\/é😀
1.50 => 1.50
true => true
{"a": [1, "x y"]} => {"a": [1, "x y"]}
null =>
# Nullable(String)
"" =>
null => \N
# Nullable(Int32)
"" => \N
null => \N
# LowCardinality(Nullable(String))
"" =>
"a" => a
null => \N
# FixedString(3)
"abc" => abc
123 => 123
"abcd" => ! 4 bytes
# Enum8('b' = 2, 'it\'s, (odd)' = -1, '7' = 3)
"b" => b
"it's, (odd)" => it's, (odd)
2 => b
"-1" => it's, (odd)
"7" => 7
null => it's, (odd)
"B" => ! not a member
258 => ! not a member
# UUID
"61f0c404-5cb3-11e7-907b-a6006ad3dba0" => 61f0c404-5cb3-11e7-907b-a6006ad3dba0
"61F0C4045CB311E7907BA6006AD3DBA0" => 61f0c404-5cb3-11e7-907b-a6006ad3dba0
"{61F0C404-5CB3-11E7-907B-A6006AD3DBA0}" => 61f0c404-5cb3-11e7-907b-a6006ad3dba0
"urn:uuid:61f0c404-5cb3-11e7-907b-a6006ad3dba0" => 61f0c404-5cb3-11e7-907b-a6006ad3dba0
"61f0c404-5cb3-11e7-907b-a6006ad3dbag" => ! hexadecimal
"161f0c404-5cb3-11e7-907b-a6006ad3dba01" => ! hexadecimal
"0123456789abcdef" => ! hexadecimal
# IPv4
"192.0.2.1" => 192.0.2.1
"::ffff:192.0.2.1" => 192.0.2.1
3221225985 => 192.0.2.1
"192.0.2.256" => ! not an address
"::1" => ! not an address
# IPv6
"2001:DB8::1" => 2001:db8::1
"192.0.2.1" => ::ffff:192.0.2.1
"fe80::1%eth0" => ! not an address
# DateTime('UTC')
"2024-01-15T10:30:00Z" => 2024-01-15 10:30:00
"2024-01-15 10:30:00.999" => 2024-01-15 10:30:00
"2024-01-15T10:30+02:00" => 2024-01-15 08:30:00
"2024-01-15 10:30:00 -0330" => 2024-01-15 14:00:00
"2024-01-15 10:30:00+01" => 2024-01-15 09:30:00
"2024-01-15T10:30:00+01:00[Europe/Paris]" => 2024-01-15 09:30:00
"20240115T103000Z" => 2024-01-15 10:30:00
"2024-01-15" => 2024-01-15 00:00:00
"20240115" => 2024-01-15 00:00:00
"Mon, 15 Jan 2024 10:30:00 GMT" => 2024-01-15 10:30:00
"Mon, 15 Jan 2024 10:30:00 +0100" => 2024-01-15 09:30:00
"Mon, 15 Jan 2024 10:30:00 CST" => ! short name
1700000000 => 2023-11-14 22:13:20
"1700000000.9" => 2023-11-14 22:13:20
1700000000123 => 2023-11-14 22:13:20
1700000000123456789 => 2023-11-14 22:13:20
0 => 1970-01-01 00:00:00
5 => ! ambiguous
19849 => ! ambiguous
99999999 => ! ambiguous
100000000 => 1973-03-03 09:46:40
20240506 => 2024-05-06 00:00:00
20241306 => ! ambiguous
486432000000 => ! ambiguous
"06/May/2024:09:00:00 +0200" => 2024-05-06 07:00:00
"May 6, 2024 9 PM" => 2024-05-06 21:00:00
"May 6, 2024, 9:30 p.m." => 2024-05-06 21:30:00
"Mon May  6 09:00:00 CEST 2024" => ! a zone's short name
"2024-05-06 09:00:00 PST" => ! a zone's short name
"Mon May  6 09:00:00 2024" => 2024-05-06 09:00:00
"2024-05-06 09:00:00 +0200 CEST" => 2024-05-06 07:00:00
"2024/5/6 9:00:00" => 2024-05-06 09:00:00
"0001-01-01T00:00:00Z" => 1970-01-01 00:00:00
"infinity" => ! set column.v.overflow
4294967295 => 2106-02-07 06:28:15
4294967296 => ! ambiguous
-5 => ! ambiguous
"03/04/2024" => ! ambiguous; set column.v.format
"1969-12-31 23:59:59" => ! outside
"2106-02-07 06:28:16" => ! outside
"2023-02-29 00:00:00" => ! not a time
"2024-01-15 24:00:00" => ! not a time
true => ! not a time
# DateTime64(3, 'Europe/Berlin')
"2024-07-01 12:00:00.1239" => 2024-07-01 12:00:00.123
"2024-01-01 12:00:00" => 2024-01-01 12:00:00.000
"2024-07-01T12:00:00Z" => 2024-07-01 14:00:00.000
"2024-03-31 01:59:59" => 2024-03-31 01:59:59.000
"2024-03-31 02:30:00" => ! skip that time
"2024-03-31 03:00:00" => 2024-03-31 03:00:00.000
"1961-04-12T06:07:00.5Z" => 1961-04-12 07:07:00.500
1700000000 => 2023-11-14 23:13:20.000
1700000000.123 => 2023-11-14 23:13:20.123
"1700000000123456" => 2023-11-14 23:13:20.123
1.7e12 => 2023-11-14 23:13:20.000
0 => 1970-01-01 01:00:00.000
5 => ! ambiguous
486432000000 => 1985-06-01 02:00:00.000
-315619200000 => 1960-01-01 01:00:00.000
486432000 => ! ambiguous
202405061020 => ! ambiguous
narrow "2300-01-02" => ! outside
narrow "1899-12-30" => ! outside
wide "2300-01-02" => 2300-01-02 00:00:00.000
# Nullable(DateTime64(3, 'UTC'))
narrow "0001-01-01 00:00:00" => \N
wide "0001-01-01 00:00:00" => 0001-01-01 00:00:00.000
narrow -62135596800000 => \N
narrow 253402300799999 => ! outside
wide 253402300799999 => 9999-12-31 23:59:59.999
"0000-00-00 00:00:00" => \N
"0000-00-00" => \N
"-infinity" => ! outside
9223372036825200000 => ! outside
# Nullable(DateTime('Asia/Tokyo')) | %d.%m.%Y
"00.00.0000" => \N
"01.01.0001" => \N
# Array(Nullable(DateTime('UTC')))
["0001-01-01T00:00:00Z", 0, "0000-00-00T00:00:00Z"] => [NULL,'1970-01-01 00:00:00',NULL]
# Map(Date, UInt8)
{"2024-01-15": 1} => {'2024-01-15':1}
{"0000-00-00": 1} => ! key "0000-00-00"
# DateTime('UTC') | %Y-%m-%dT%H:%M:%S+01:00
"2024-03-15T10:20:30+01:00" => 2024-03-15 10:20:30
# DateTime64(3, 'UTC') | dd MMM yyyy HH:mm:ss.SSS XXX
"15 Mar 2024 10:20:30.045 +01:00" => 2024-03-15 09:20:30.045
# Date32 | clamp
"9999-12-31" => 2299-12-31
"infinity" => 2299-12-31
"-Infinity" => 1900-01-01
"0001-01-01" => 1970-01-01
"x" => ! not a time
# DateTime64(9, 'UTC') | clamp
"9999-12-31" => 2262-04-11 23:47:16.854775807
# DateTime('UTC') | clamp
"1961-04-12" => 1970-01-01 00:00:00
"infinity" => 2106-02-07 06:28:15
# Nullable(Date) | null
"9999-12-31" => \N
"2024-01-15" => 2024-01-15
# Array(Int8) | clamp
[300, -300, 1e99, 7] => [127,-128,127,7]
[1.5] => ! fraction
# UInt64 | clamp
-1 => 0
# Array(Nullable(UInt8)) | null
[300, 7] => [NULL,7]
# Decimal(4, 2) | clamp
-100 => -99.99
# Float32 | clamp
-1e39 => -3.4028235e38
# Time | clamp
"1000:00:00" => 999:59:59
# DateTime64(9, 'UTC')
1700000000123 => 2023-11-14 22:13:20.123000000
1700000000123.456789 => 2023-11-14 22:13:20.123456789
"2262-04-11 23:47:16.854775807" => 2262-04-11 23:47:16.854775807
"2262-04-11 23:47:16.854775808" => ! 2262
# DateTime64(3, 'UTC') | epoch-ms
5 => 1970-01-01 00:00:00.005
-1500 => 1969-12-31 23:59:58.500
"2024-01-15" => 2024-01-15 00:00:00.000
# DateTime64(3, 'UTC') | epoch-s
-1.25 => 1969-12-31 23:59:58.750
1700000000123 => ! outside
# DateTime64(3, 'Asia/Tokyo') | %d/%m/%Y %H:%M:%S.%f
"03/04/2024 10:00:00.5" => 2024-04-03 10:00:00.500
"3/4/2024 10:00:00" => 2024-04-03 10:00:00.000
"2024-04-03 10:00:00" => ! does not match column.v.format
# DateTime('Asia/Tokyo') | 01/02/2006 15:04 -0700
"03/04/2024 10:00 +0000" => 2024-03-04 19:00:00
# DateTime('UTC') | %Y%m%d%H%M%S
20240403100000 => 2024-04-03 10:00:00
# Date
"2024-02-29" => 2024-02-29
20240115 => 2024-01-15
"20240115" => 2024-01-15
"2024-01-15T23:30:00-08:00" => 2024-01-15
19737 => 2024-01-15
"45355" => ! only a bare number
"2024" => ! only a bare number
"0000-00-00" => 1970-01-01
1700000000 => 2023-11-14
1700000000123 => 2023-11-14
"2149-06-06" => 2149-06-06
"2149-06-07" => ! outside
"1961-04-12" => ! Date32
20241315 => ! ambiguous
# Date32
"1961-04-12" => 1961-04-12
"1961-04-12 23:00:00" => 1961-04-12
-1 => 1969-12-31
"1900-02-29" => ! not a time
"2300-01-01" => ! outside
# Time
"13:05:59" => 13:05:59
"-100:00:01.9" => -100:00:01
3661 => 01:01:01
"1000:00:00" => ! beyond
"13:61" => ! not a time
# Time64(3)
"13:05:59.1239" => 13:05:59.123
-0.5 => -00:00:00.500
# Array(Nullable(UInt8))
[1, null, "", "2"] => [1,NULL,NULL,2]
"[1, 2]" => [1,2]
null => []
[1, 300] => ! element 1: 300
1 => ! not an array
# Map(UInt8, Array(LowCardinality(String)))
{"1": ["a"], "2": null} => {1:['a'],2:[]}
[[1, ["a"]], {"key": 2, "value": ["b"]}] => {1:['a'],2:['b']}
{"x": []} => ! key "x"
{"": []} => ! key ""
# Tuple(a UInt8, ` + "`b c`" + ` String)
{"b c": "x", "a": 1} => (1,'x')
{"A": 2} => (2,'')
{"A": 2, "a": 3} => (3,'')
[1, "x"] => (1,'x')
{} => (0,'')
[1] => ! 1 elements, not 2
{"a": 1, "a": 2} => ! twice
{"z": 1} => ! none of its fields
# Variant(Array(UInt8), Int32, String)
7 => 7
[1] => [1]
[1, 300] => [1, 300]
5000000000 => 5000000000
null => \N
# Variant(Date, UInt8)
"2024-01-15" => 2024-01-15
7 => 7
"x" => ! none of its types
# Dynamic
7 => 7
18446744073709551616 => 18446744073709551616
1.5 => 1.5
"x" => x
[1, null] => [1,NULL]
[1, "a", [true], []] => [1,'a',[true],[]]
{"a": {"b": 1}} => {"a":{"b":1}}
null => \N
# JSON
{"a": {"b": 1}} => {"a":{"b":1}}
"{\"a\": 2}" => {"a":2}
{"a": "\\ud83d \ud83d, \ude00\ud83d\ude00"} => {"a":"\\ud83d �, �😀"}
null => {}
[1] => ! not an object
# JSON(b Bool, at Nullable(DateTime('UTC')))
{"b": "yes", "at": "0001-01-01T00:00:00Z"} => {"at":null,"b":true}
# Point
{"x": 1.5, "y": 2, "wkb": "AQ==", "srid": null} => (1.5,2)
{"type": "Point", "coordinates": [1, 2]} => (1,2)
{"lat": 1, "lon": 2} => ! neither
# JSON(max_dynamic_paths = 8, n UInt8, a.at DateTime('UTC'), SKIP x)
{"n": 7.0, "a": {"at": 1700000000123, "b": 1}, "x": 1} => {"a":{"at":"2023-11-14 22:13:20","b":1},"n":7}
{"n": "", "a.at": "2024-01-15T10:30:00+02:00"} => {"a":{"at":"2024-01-15 08:30:00"},"n":0}
{"n": 1.5} => ! path n: 1.5
{"a": {"at": "1961-04-12"}} => ! path a.at
# JSON(l Array(Tuple(d Nullable(Date32), m Map(String, Decimal(9, 2)), t DateTime64(2, 'UTC'))))
{"l": [{"d": -1, "m": {"k": -1.005}, "t": 1700000000.129}]} => ` +
	`{"l":[{"d":"1969-12-31","m":{"k":-1.01},"t":"2023-11-14 22:13:20.12"}]}
# Polygon
[[[0, 0], [1.5, 2]]] => [[(0,0),(1.5,2)]]
[[[0]]] => ! not 2
# Geometry
{"type": "LineString", "coordinates": [[0, 1], [2, 3]]} => [(0,1),(2,3)]
{"type": "Point", "coordinates": [0, 1]} => (0,1)
[[0, 1]] => ! GeoJSON
# QBit(Float32, 2)
[1, 2.5] => [1,2.5]
null => [0,0]
[1] => ! 1 elements
# SimpleAggregateFunction(anyLast, Nullable(UInt8))
7 => 7
300 => ! out of range
`

// valueSections returns the sections of values, with the lines that hold for the server.
func (s *server) valueSections() []string {
	ours, others := "narrow", "wide"
	if s.AtLeast(s.t, "26.7") {
		ours, others = others, ours
	}
	text := regexp.MustCompile(`(?m)^(`+ours+` |`+others+` .*\n)`).ReplaceAllString(values, "")
	return strings.Split(text, "\n# ")[1:]
}

func parseHeading(line string) (typeName string, o mapping.Options) {
	typeName, option, _ := strings.Cut(line, " | ")
	if option == "clamp" || option == "null" {
		o.Overflow = map[string]string{"v": option}
	} else if option != "" {
		o.Layout = map[string]string{"v": option}
	}
	return typeName, o
}

func TestValues(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	for _, section := range s.valueSections() {
		lines := strings.Split(strings.TrimSpace(section), "\n")
		typeName, o := parseHeading(lines[0])
		t.Run(lines[0], func(t *testing.T) {
			s.t = t
			if !s.has(typeName) {
				t.Skip("the type needs a later release of ClickHouse")
			}
			s.table("t", "id UInt32, v "+typeName)
			writer := s.newWriter(o)
			var want []string
			for id, line := range lines[1:] {
				input, result, _ := strings.Cut(line, " =>")
				rec := message(fmt.Sprintf(`{"id": %d, "v": %s}`, id, input))
				if cause, bad := strings.CutPrefix(result, " ! "); bad {
					refuse(t, writer, rec, cause)
					continue
				}
				add(t, writer, rec)
				want = append(want, strings.TrimPrefix(result, " "))
			}
			s.insert(writer)
			s.want("SELECT v FROM t ORDER BY id", want...)
		})
	}
}

func TestTimesWithoutZoneFollowTheServer(t *testing.T) {
	s := newServer(t)
	table := s.table("t", "at DateTime")
	table.Zone = mustZone(t, "America/New_York")
	writer := s.newWriter(mapping.Options{})
	addText(t, writer, `{"at": "2024-07-01 12:00:00"}`, `{"at": "2024-11-03 01:30:00"}`, `{"at": "2024-11-03 02:00:00"}`)
	s.insert(writer)
	s.want("SELECT toTimeZone(at, 'UTC') FROM t", "2024-07-01 16:00:00", "2024-11-03 05:30:00", "2024-11-03 07:00:00")
}

func mustZone(t *testing.T, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	testbed.Must(t, err)
	return zone
}

func TestVariantsKeepTheKindOfTheValue(t *testing.T) {
	s := newServer(t)
	s.Needs(t, "24.10", "Dynamic")
	s.table("t", "v Variant(Int32, String, Float64), d Dynamic")
	writer := s.newWriter(mapping.Options{})
	addText(t, writer, `{"v": null, "d": [1]}`, `{"v": "7", "d": "2024-01-15"}`, `{"v": 7, "d": 7}`,
		`{"v": 7.0, "d": 7.0}`)
	s.insert(writer)
	s.want("SELECT variantType(v), dynamicType(d) FROM t", "None Array(Nullable(Int64))", "String String", "Int32 Int64",
		"Float64 Float64")
}

func TestTheClientKnowsTheServersRangeForDateTime64(t *testing.T) {
	s := newServer(t)
	want := s.table("t", "at DateTime64(3)")
	got, err := s.client.Table(t.Context(), want.Name)
	if testbed.Must(t, err); got.WideTimes != want.WideTimes {
		t.Errorf("WideTimes is %t", got.WideTimes)
	}
}

func TestOverflowsAreCountedForGoodRecords(t *testing.T) {
	options := mapping.Options{Overflow: map[string]string{"a": "clamp", "b": "null", "s": "clamp"}}
	table := describe("a UInt8", "b Array(UInt8)", "c UInt8", "s String")
	mapper := newMapper(t, options)
	writer := mapper.NewRowWriter(table)
	addText(t, writer, `{"a": 300, "b": [300, 1, -1]}`, `{"a": 1}`+"\x00")
	refuse(t, writer, message(`{"a": 300} {"c": 300}`), "column.c.overflow")
	if got := writer.TakeStats().Overflows; got != 3 {
		t.Errorf("%d overflows were counted", got)
	}
	problems := fmt.Sprint(mapper.Check(table.table))
	if !strings.Contains(problems, "column.s.overflow: the column is String") {
		t.Error(problems)
	}
}

func TestABase64DecimalFailsTheTask(t *testing.T) {
	table := describe("price Decimal(9, 2)", "_version UInt64", "_deleted UInt8")
	change := func(price string) *record.Record { return message(`{"op": "c", "after": {"price": ` + price + `}}`) }
	writer := newMapper(t, mapping.Options{Envelope: formats.EnvelopeDebezium}).NewRowWriter(table)
	for _, price := range []string{`"B88="`, `"0e12"`, `"AYag"`, `"+123"`, `{"scale": 2, "value": "B88="}`} {
		wantError(t, writer.Append(t.Context(), change(price), 0), fault.Setup, price, "decimal.handling.mode")
	}
	add(t, writer, change(`"19.99"`), change(`"1234"`), change(`"-123"`), change(`19.99`))

	// Without the envelope, a word is only a bad record.
	writer = newMapper(t, mapping.Options{}).NewRowWriter(table)
	wantError(t, writer.Append(t.Context(), message(`{"price": "B88="}`), 0), fault.Setup, "unwrapped",
		"decimal.handling.mode")
	refuse(t, writer, message(`{"price": "none"}`), "not a number")
}

func TestALayoutWithASlipOfLetterCaseIsRefused(t *testing.T) {
	table := newServer(t).table("t", "a DateTime")
	for layout, want := range map[string]string{
		"yyyy-MM-dd HH:MM:ss": "the month where the minutes belong",
		"%Y-%m-%d %H:%m:%S":   "the month where the minutes belong",
		"yyyy-MM-dd HH:mm:SS": "no seconds",
		"HH:mm:ss.SS MM/d/yy": "",
	} {
		m := newMapper(t, mapping.Options{
			Layout: map[string]string{"a": layout}, Reshape: numbered(transform.JoinWords("read-time", "b", "epoch-s", layout)),
		})
		for _, problems := range [][]error{m.Check(table), m.CheckReshape()} {
			if (problems == nil) != (want == "") || !strings.Contains(fmt.Sprint(problems), want) {
				t.Errorf("%s: got %v, want %q", layout, problems, want)
			}
		}
	}
}

func TestNumbersThatAreNoEpochInTheColumnsUnit(t *testing.T) {
	s := newServer(t)
	s.table("t", "at DateTime64(6, 'UTC'), day Nullable(Date32)")
	writer := s.newWriter(mapping.Options{Overflow: map[string]string{"at": "clamp", "day": "clamp"}})
	refuse(t, writer, message(`{"at": 20240506102030}`), "a layout of digits")
	addText(t, writer, `{"at": 253402300799000, "day": 2932896}`, `{"at": 253402214400000, "day": 253402300799}`,
		`{"at": "infinity", "day": -719162}`)
	s.insert(writer)
	s.want("SELECT countIf(at > '2299-01-01'), countIf(day = '2299-12-31'), countIf(day IS NULL) FROM t", "3 2 1")
}
