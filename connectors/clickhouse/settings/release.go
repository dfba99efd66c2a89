package settings

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"millrace/connectors/clickhouse/sqltext"
	"millrace/connectors/clickhouse/transport"
	"millrace/connectors/column"
	"millrace/connectors/fault"
)

const receiveTimeoutSetting = "http_receive_timeout"

// Release is what a server's version supports, for one user.
type Release struct {
	Version string
	// Insert holds the settings of every insert: the pinned ones that this release has, and the connector's.
	Insert url.Values
	// ReadsRowWise says that the server has the format column.RowWise.
	ReadsRowWise bool
	// WideTimes says that the server's calendar reaches back to the year 1.
	WideTimes bool

	// profile has the user's value of each setting that Millrace may send and this release has.
	profile map[string]string
}

// ReceiveSeconds is how long the server waits for the next bytes of an insert.
func (r *Release) ReceiveSeconds() int64 { return transport.Int(r.profile[receiveTimeoutSetting]) }

// releaseSQL selects one row: the version, whether a format exists, the year that the server gives for the start of
// the year 1, and then the name and value of each of the given settings.
const releaseSQL = "SELECT arrayConcat([version(), " +
	"toString(ifNull((SELECT count() FROM system.formats WHERE name = %s), 0)), " +
	"toString(toYear(fromUnixTimestamp64Milli(toInt64(-62135596800000), 'UTC')))], " +
	"groupArrayArray([name, value])) FROM system.settings WHERE name IN (%s)"

// ReadRelease queries the server's version and settings, and checks that it accepts the connector's own settings.
func ReadRelease(ctx context.Context, e *transport.Endpoint, own map[string]string) (*Release, error) {
	// The wait for a quorum ends before the insert's time limit does, so that the server can report the real cause.
	wanted := map[string]string{"insert_quorum_timeout": strconv.FormatInt(MaxExecution.Milliseconds()*2/3, 10)}
	maps.Copy(wanted, own)
	maps.Copy(wanted, pinned())

	names := slices.Concat(slices.Collect(maps.Values(typeSettings))...)
	names = append(names, timeFormatSetting, receiveTimeoutSetting)
	for _, group := range []map[string]string{wanted, binarySettings(), jsonSettings()} {
		names = slices.AppendSeq(names, maps.Keys(group))
	}
	r, err := queryRelease(ctx, e, names)
	if err != nil {
		return nil, err
	}
	r.addMissing(r.Insert, wanted)
	// These are sent even if system.settings lacks them, because a server may accept custom settings.
	for name, value := range own {
		r.Insert.Set(name, value)
	}
	if err := Try(ctx, e, r.Insert); err != nil {
		return nil, err
	}
	return r, nil
}

func queryRelease(ctx context.Context, e *transport.Endpoint, names []string) (*Release, error) {
	const fixedValues = 3
	rows, err := e.Query(ctx, fmt.Sprintf(releaseSQL, sqltext.Literal(column.RowWise), sqltext.Literals(names)))
	if transport.HasCode(err, transport.CodeUnknownSetting) {
		// The release lacks even a setting that is sent with every catalog query.
		if version, err := e.QueryValue(ctx, "SELECT version()", nil); err == nil && !IsSupported(version) {
			return nil, tooOld(e, "version "+version)
		}
		return nil, tooOld(e, "the server")
	}
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 || len(rows[0]) < fixedValues || (len(rows[0])-fixedValues)%2 != 0 {
		return nil, transport.ErrBadReply
	}
	row := rows[0]
	r := &Release{
		Version:      row[0],
		Insert:       url.Values{},
		ReadsRowWise: row[1] == "1",
		WideTimes:    row[2] == "1", // A server with a shorter calendar gives the first year of that instead.
		profile:      map[string]string{},
	}
	if !IsSupported(r.Version) {
		return nil, tooOld(e, "version "+r.Version)
	}
	for pair := range slices.Chunk(row[fixedValues:], 2) {
		r.profile[pair[0]] = pair[1]
	}
	return r, nil
}

func tooOld(e *transport.Endpoint, what string) error {
	return fault.Setupf("ClickHouse at %s: %s is too old to deduplicate through views; upgrade to %d.%d or later",
		e.Address, what, OldestMajor, OldestMinor)
}

// addMissing adds each of the settings that the server has and params lacks.
func (r *Release) addMissing(params url.Values, values map[string]string) {
	for name, value := range values {
		if _, exists := r.profile[name]; exists && !params.Has(name) {
			params.Set(name, value)
		}
	}
}

// Try checks that the user may change an insert's settings, and that no proxy removes them from the request.
func Try(ctx context.Context, e *transport.Endpoint, params url.Values) error {
	const probe = "min_insert_block_size_rows"
	arrived, err := e.QueryValue(ctx, "SELECT getSetting("+sqltext.Literal(probe)+") = "+params.Get(probe), params)
	if x, ok := errors.AsType[*transport.Exception](err); ok && !x.IsTransient() && !x.IsLoginFailure() {
		return fault.Setupf("%w; check clickhouse.settings.* and the constraints of the user's settings profile", err)
	}
	if err == nil && arrived != "1" {
		return e.DroppedSettingsError()
	}
	return err
}
