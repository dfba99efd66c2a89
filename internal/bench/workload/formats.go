package workload

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// event is a row of Telemetry.
type event struct {
	ID                       string `json:"event_id"`
	Tenant, Name, Properties string
	Value                    float32
	Time                     string `json:"ts"`
}

func (e event) texts() []string { return []string{e.ID, e.Tenant, e.Name, e.Properties} }

func (e event) millis() int64 {
	at, err := time.Parse(dateTimeMilli, e.Time)
	if err != nil {
		panic(err)
	}
	return at.UnixMilli()
}

// recoded is Telemetry with the same rows in another format.
func recoded(name string, config map[string]string, encode func(event) []byte) Workload {
	w := Telemetry()
	generate := w.generate
	w.Name, w.Config, w.Rows = name, config, 3_000_000
	w.generate = func(i int, r *rand.Rand) ([]byte, uint64) {
		message, proof := generate(i, r)
		var e event
		if err := json.Unmarshal(message, &e); err != nil {
			panic(err)
		}
		return encode(e), proof
	}
	return w
}

// avroSchema is the schema that the registry holds under the id 1.
const avroSchema = `{"type":"record","name":"Event","fields":[` +
	`{"name":"event_id","type":{"type":"string","logicalType":"uuid"}},
{"name":"tenant","type":"string"},{"name":"name","type":"string"},{"name":"properties","type":"string"},
{"name":"value","type":"float"},{"name":"ts","type":{"type":"long","logicalType":"timestamp-millis"}}]}`

// Avro is Telemetry in a schema registry's framing.
func Avro() Workload {
	w := recoded("avro", map[string]string{"format": "avro"}, func(e event) []byte {
		message := []byte{0, 0, 0, 0, 1}
		for _, text := range e.texts() {
			message = append(binary.AppendVarint(message, int64(len(text))), text...)
		}
		return binary.AppendVarint(binary.LittleEndian.AppendUint32(message, math.Float32bits(e.Value)), e.millis())
	})
	w.Peer.Format, w.Schema = "AvroConfluent", avroSchema
	return w
}

// Protobuf is Telemetry as bare messages.
func Protobuf() Workload {
	const schema = `syntax = "proto3"; message Event { string event_id = 1; string tenant = 2; string name = 3; ` +
		`string properties = 4; float value = 5; int64 ts = 6; }`
	w := recoded("protobuf", map[string]string{"format": "protobuf", "format.schema": schema}, func(e event) []byte {
		var message []byte
		for i, text := range e.texts() {
			message = protowire.AppendString(protowire.AppendTag(message, protowire.Number(i+1), protowire.BytesType), text)
		}
		message = protowire.AppendFixed32(protowire.AppendTag(message, 5, protowire.Fixed32Type), math.Float32bits(e.Value))
		return protowire.AppendVarint(protowire.AppendTag(message, 6, protowire.VarintType), uint64(e.millis()))
	})
	w.Peer = Peer{
		Format: "ProtobufSingle",
		// The server derives the same schema from these columns. It would take ts for seconds.
		Columns: strings.Replace(w.Columns, "DateTime64(3, 'UTC')", "Int64", 1),
		Select:  "* REPLACE fromUnixTimestamp64Milli(ts) AS ts",
	}
	return w
}

// CSV is Telemetry with a line in each message.
func CSV() Workload {
	w := recoded("csv", map[string]string{
		"format": "csv", "format.columns": "event_id,tenant,name,properties,value,ts",
	}, func(e event) []byte {
		return fmt.Appendf(nil, `%s,%s,%s,"%s",%.2f,%s`, e.ID, e.Tenant, e.Name,
			strings.ReplaceAll(e.Properties, `"`, `""`), e.Value, e.Time)
	})
	w.Peer.Format = "CSV"
	return w
}
