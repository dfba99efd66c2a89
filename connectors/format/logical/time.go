package logical

import (
	"fmt"

	"millrace/connectors/format"
)

// Time says that an integer counts units of a kind of time, or days for a format.Date.
type Time struct {
	Kind format.Kind
	Unit format.Unit
}

// Set makes v, which is Null, the time that n stands for.
func (t Time) Set(v *format.Value, n int64) {
	v.Kind, v.N = t.Kind, n
	if t.Kind != format.Date {
		v.N, v.Nanos = t.Unit.Split(n)
		v.Scale = uint8(t.Unit)
	}
}

// Type returns the time's column type. A time of day stays a count of its units, because older
// servers have no Time64.
func (t Time) Type() Type {
	switch t.Kind {
	case format.Date:
		return Scalar("Date32")
	case format.Clock:
		return Scalar("Int64")
	default:
		return Scalar(fmt.Sprintf("DateTime64(%d, 'UTC')", t.Unit))
	}
}

// The names of Kafka Connect's schemas for decimals.
const (
	// ConnectDecimal is bytes, with the scale in the schema.
	ConnectDecimal = "org.apache.kafka.connect.data.Decimal"
	// VariableDecimal is a record of "scale" and "value".
	VariableDecimal = "io.debezium.data.VariableScaleDecimal"
)

// ConnectMeaning returns what a Kafka Connect schema name says of bytes or an integer, or 0.
func ConnectMeaning(name string) format.Meaning {
	switch name {
	case "io.debezium.data.Bits":
		return format.BitField
	case "io.debezium.time.Year":
		return format.Year
	}
	return 0
}

// ConnectTime returns the time that an integer with this Kafka Connect schema name stands for.
func ConnectTime(name string) (Time, bool) {
	t, ok := connectTimes[name]
	return t, ok
}

var connectTimes = map[string]Time{
	"org.apache.kafka.connect.data.Date":      {Kind: format.Date},
	"org.apache.kafka.connect.data.Time":      {format.Clock, format.Millis},
	"org.apache.kafka.connect.data.Timestamp": {format.Instant, format.Millis},
	"io.debezium.time.Date":                   {Kind: format.Date},
	"io.debezium.time.Time":                   {format.Clock, format.Millis},
	"io.debezium.time.MicroTime":              {format.Clock, format.Micros},
	"io.debezium.time.NanoTime":               {format.Clock, format.Nanos},
	"io.debezium.time.MicroDuration":          {format.Clock, format.Micros},
	"io.debezium.time.NanoDuration":           {format.Clock, format.Nanos},
	"io.debezium.time.Timestamp":              {format.Instant, format.Millis},
	"io.debezium.time.MicroTimestamp":         {format.Instant, format.Micros},
	"io.debezium.time.NanoTimestamp":          {format.Instant, format.Nanos},
}

// ConnectText returns the type of a string with this Kafka Connect schema name.
func ConnectText(name string) Type {
	switch name {
	case "io.debezium.time.ZonedTimestamp":
		return Time{format.Instant, format.Micros}.Type()
	case "io.debezium.data.Uuid":
		return Scalar("UUID")
	case "io.debezium.data.Enum":
		return Symbol()
	}
	return Text()
}
