package mapping

import (
	"fmt"

	"millrace/connectors/format"
	"millrace/connectors/format/json"
	"millrace/connectors/format/raw"
)

// newFormats returns the formats of values and of keys. A key is decoded only for a path into it,
// and reaches its decoder as the record's Value. Each error starts with its config key.
func newFormats(o Options) (value, key format.Format, err error) {
	if o.Envelope != "" {
		return nil, nil, fmt.Errorf("envelope: %q is not known", o.Envelope)
	}
	switch o.Format {
	case formatJSON:
		return json.Format{}, json.Format{}, nil
	case formatRaw:
		return raw.Format{}, json.Format{}, nil
	}
	return nil, nil, fmt.Errorf("format: %q is not one of json, raw or clickhouse:<Format>", o.Format)
}
