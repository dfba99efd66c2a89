package transform

import (
	"context"
	"fmt"

	"millrace/connectors/fault"
	"millrace/connectors/format"
	"millrace/connectors/memory"
	"millrace/connectors/record"
)

// Emit receives one row, which is valid until it returns. An error ends the record.
//
// The decoder calls the first Emit of the chain directly, so nothing has set Scope.Row yet. A receiver that
// uses Scope.Find sets it first.
type Emit func(row *format.Value) error

// stage is one step of a Pipeline.
type stage interface {
	// process takes one row, and emits any number of rows to the next stage.
	process(row *format.Value) error
	// endRecord drops every reference to the record, whose bytes the next fetch overwrites.
	endRecord()
	// capacity returns the bytes of memory that the stage holds.
	capacity() int
}

// PipelineConfig connects a Pipeline with its input and its output.
type PipelineConfig struct {
	// Values decodes a record's value. Keys decodes its key, and is nil if no path leads into the key.
	Values, Keys format.Decoder
	// Memory counts what the pipeline allocates, unless it is nil.
	Memory *memory.Meter
	// Emit receives the rows that leave the last stage.
	Emit Emit
}

// Pipeline decodes records and passes their rows through the stages. One goroutine uses it at a time.
type Pipeline struct {
	Scope
	// Dropped counts the rows of the latest record that a stage has dropped.
	Dropped int

	values format.Decoder
	stages []stage
	// keys is nil if the key is not decoded.
	keys *keyReader

	notesChangedRules bool
	changedRule       bool
}

// NewPipeline builds the chain of stages, from the last to the first.
func (p *Program) NewPipeline(config PipelineConfig) *Pipeline {
	pipeline := &Pipeline{values: config.Values}
	pipeline.Decoded.Memory = config.Memory
	pipeline.Scratch.Memory = config.Memory
	if config.Keys != nil {
		pipeline.keys = &keyReader{decoder: config.Keys}
		pipeline.keys.out = format.Builder{Row: pipeline.decodeValueWithKey, Memory: config.Memory}
	}

	next := config.Emit
	prepend := func(s stage) {
		pipeline.stages = append(pipeline.stages, s)
		next = s.process
	}
	if len(p.edits) > 0 {
		prepend(newReshapeStage(pipeline, p, config.Memory, next))
	}
	if p.filter != nil {
		prepend(&filterStage{pipeline: pipeline, filter: p.filter.newEvaluator(), next: next})
	}
	pipeline.Decoded.Row = next
	return pipeline
}

// Run emits the rows of one record. After an error, the caller undoes the rows that it has already received.
// The pipeline keeps no reference to the record's bytes.
func (p *Pipeline) Run(ctx context.Context, rec *record.Record) error {
	p.Record = rec
	p.Dropped = 0
	var err error
	if p.keys == nil {
		err = p.values.Decode(ctx, rec, &p.Decoded)
	} else {
		err = p.decodeKeyAndValue(ctx)
	}
	if err != nil {
		p.Decoded.Reset()
	}
	p.Decoded.Trim()
	for _, s := range p.stages {
		s.endRecord()
	}
	if p.Scratch.Cap() > 0 {
		p.Scratch.Reset()
		p.Scratch.Trim()
	}
	p.Record = nil
	return err
}

// Cap returns the bytes of memory that the pipeline holds.
func (p *Pipeline) Cap() int {
	n := p.Decoded.Cap() + p.Scratch.Cap()
	if p.keys != nil {
		n += p.keys.out.Cap()
	}
	for _, s := range p.stages {
		n += s.capacity()
	}
	return n
}

// keyReader is what a Pipeline needs to decode keys.
type keyReader struct {
	decoder format.Decoder
	out     format.Builder

	// The rest is about the current record. ctx is kept for the callback of out.
	ctx context.Context
	// asValue is the record with its key in place of its value, which is where a decoder reads.
	asValue      record.Record
	valueDecoded bool
}

// decodeKeyAndValue decodes the key. The key's row is valid only during the Builder's callback, so the value
// is decoded from there.
func (p *Pipeline) decodeKeyAndValue(ctx context.Context) error {
	k := p.keys
	k.ctx = ctx
	k.valueDecoded = false
	k.asValue = *p.Record
	k.asValue.Value = p.Record.Key
	err := k.decoder.Decode(ctx, &k.asValue, &k.out)
	k.out.Reset()
	k.out.Trim()
	k.asValue = record.Record{}
	if k.valueDecoded || (err != nil && fault.KindOf(err) != fault.BadRecord) {
		return err
	}
	// The key is empty or malformed. That makes the record bad only if one of its rows needs the key.
	if err != nil {
		p.keyErr = fmt.Errorf("in the key: %w", err)
	}
	return p.decodeValueWithKey(nil)
}

func (p *Pipeline) decodeValueWithKey(key *format.Value) error {
	if p.keys.valueDecoded {
		return fault.Badf("the key holds more than one row")
	}
	p.keys.valueDecoded = true
	p.key = key
	err := p.values.Decode(p.keys.ctx, p.Record, &p.Decoded)
	p.key, p.keyErr = nil, nil
	return err
}
