package transport

import (
	"bytes"
	"cmp"
	"context"
	"mime/multipart"
	"net/url"
	"slices"

	"millrace/connectors/column"
)

// BlockTable is the temporary table in which a statement gets a block. Its column "data" holds the block's bytes,
// unless the statement's parameters went through ReadAsTable.
const BlockTable = "millrace_block"

const (
	formatParam    = BlockTable + "_format"
	structureParam = BlockTable + "_structure"
)

// ReadAsTable makes BlockTable hold the rows of a Native block. structure declares its columns.
func ReadAsTable(params url.Values, structure string) {
	params.Set(formatParam, column.Native)
	params.Set(structureParam, structure)
}

// blockForm is a multipart request of a statement and the block that it reads.
type blockForm struct {
	params      url.Values
	contentType string
	// parts end with the block's last byte, and trailer closes the form.
	parts   [][]byte
	trailer []byte
}

func newBlockForm(sql string, params url.Values, block [][]byte) blockForm {
	format := cmp.Or(params.Get(formatParam), "RawBLOB")
	structure := cmp.Or(params.Get(structureParam), "data String")
	// The structure of a wide table would be too long for a URL.
	params = withSetting(params, formatParam, format)
	params.Del(structureParam)

	// Writes to a buffer cannot fail.
	var framing bytes.Buffer
	form := multipart.NewWriter(&framing)
	_ = form.WriteField("query", sql)
	_ = form.WriteField(structureParam, structure)
	_, _ = form.CreateFormFile(BlockTable, "block")
	head := bytes.Clone(framing.Bytes())
	framing.Reset()
	_ = form.Close()
	return blockForm{
		params:      params,
		contentType: form.FormDataContentType(),
		parts:       slices.Concat([][]byte{head}, block),
		trailer:     framing.Bytes(),
	}
}

// upload holds back the block's last byte, since the server need not wait for the last byte of the form.
func (f blockForm) upload(ctx context.Context, fence Fence) *upload {
	u := newUpload(ctx, column.Body{Parts: f.parts}, nil, false, fence)
	u.trailer = f.trailer
	return u
}
