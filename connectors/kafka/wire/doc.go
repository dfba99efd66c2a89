// Package wire reads the records of a Fetch response: it takes them off the connection, and checks,
// decompresses and indexes their batches in memory that is used again for the next response.
//
// sarama can decode records too. This decoder earns its place by taking 63 ns for a record, where a plain
// Broker.Fetch takes 109 ns. sarama also copies each batch twice, allocates for each record, cannot count
// memory before it decompresses, drops the batches that compaction has emptied, and fails every partition of a
// response because of one corrupt batch.
//
// sarama still encodes the request and decodes the rest of the response. Socket sits between sarama and the
// network, and hands it each Fetch response with the records taken out. That relies on the following, none of
// which sarama promises. Check them when you upgrade it.
//
//   - It gets its connection from Config.Net.Proxy.Dialer, and uses no other.
//   - It writes each request with one call to Write, so the API key and version are at the start of the bytes.
//   - It reads from the connection only while it awaits a response, and has finished reading when the call that
//     sent the request returns. So a Socket needs no lock as long as it has one request in flight.
//   - It never raises the version of a Fetch request above the one that it was given.
//   - It accepts a partition whose record set is empty, and still decodes the other fields of that partition.
package wire
