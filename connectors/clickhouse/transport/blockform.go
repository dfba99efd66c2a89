package transport

import (
	"bytes"
	"context"
	"mime/multipart"
	"net/url"
	"slices"

	"millrace/connectors/column"
)

// BlockTable is the temporary table in which a statement gets a block. Its column "data" holds the block's bytes.
const BlockTable = "millrace_block"

// blockForm is a multipart request of a statement and the block that it reads.
type blockForm struct {
	params      url.Values
	contentType string
	// parts end with the block's last byte, and trailer closes the form.
	parts   [][]byte
	trailer []byte
}

func newBlockForm(sql string, params url.Values, block [][]byte) blockForm {
	params = withSetting(params, BlockTable+"_format", "RawBLOB")
	params.Set(BlockTable+"_structure", "data String")

	// Writes to a buffer cannot fail.
	var framing bytes.Buffer
	form := multipart.NewWriter(&framing)
	_ = form.WriteField("query", sql)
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
