// Package mapping writes the rows of records into the column buffers of tables. The rows come from package
// transform, so all of this is the same for every format. It has three steps:
//
//   - Routing picks the table, from clickhouse.table and topic.rename.N (route*.go, template.go, rename.go).
//   - Matching finds the column of each field (plan.go, match*.go, and the protobuf_ and avro_ files for names
//     that mean more in those formats).
//   - Writing appends the values, counts the memory, and undoes a bad record (writer*.go, target.go).
//
// A [Mapper] is the compiled config of a connector, and holds one plan for each table. A [RowWriter] belongs to
// one goroutine, and holds one target for each table: the column buffers, and the matches that it has learned.
package mapping
