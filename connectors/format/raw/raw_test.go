package raw_test

import (
	"testing"

	ft "millrace/connectors/format/formattest"
	"millrace/connectors/format/raw"
)

func TestAMessageIsOneRowUnlessItIsBlank(t *testing.T) {
	decoder := raw.Format{}.NewDecoder()
	ft.WantRows(t, decoder, ft.Record(" a\nb"), `" a\nb"`)
	ft.WantRows(t, decoder, ft.Record(" \n"), "")
}
