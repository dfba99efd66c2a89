package connectjson

import (
	"encoding/base64"
	"unsafe"

	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// convert adds v as what its schema says it is. A value of another kind, such as a decimal that
// came as a number, stays as it is.
func (n *node) convert(name string, v *format.Value, out *format.Builder) error {
	switch {
	case n == nil:
	case n.op == opTime && v.Kind == format.Int:
		var t format.Value
		n.time.Set(&t, v.N)
		return out.Add(name, t)
	case n.op == opYear && v.Kind == format.Int:
		return out.Add(name, format.Value{Kind: format.Int, Meaning: format.Year, N: v.N})
	case n.op == opBytes && v.Kind == format.Text:
		b, err := unbase64(name, v, out)
		if err != nil {
			return err
		}
		return out.Add(name, format.Value{Kind: format.Bytes, Meaning: n.meaning, S: format.View(b)})
	case n.op == opDecimal && v.Kind == format.Text:
		return addDecimal(name, v, n.scale, out)
	case n.op == opVariableDecimal:
		if scale, value := v.Field("scale"), v.Field("value"); scale != nil && value != nil && scale.Kind == format.Int {
			return addDecimal(name, value, int(scale.N), out)
		}
	case n.op >= opStruct && v.Kind >= format.Array:
		return n.convertChildren(name, v, out)
	}
	return out.Copy(name, v)
}

func (n *node) convertChildren(name string, v *format.Value, out *format.Builder) error {
	mark, err := out.Open(name, v.Kind)
	inside := v.Inside()
	for i, index := 0, 0; i < len(inside) && err == nil; i, index = i+inside[i].Span(), index+1 {
		switch child := &inside[i]; {
		case n.op == opStruct && index < len(n.fields) && n.fields[index].name == child.Name:
			err = n.fields[index].node.convert(child.Name, child, out)
		case n.op == opStruct:
			err = n.byName[child.Name].convert(child.Name, child, out)
		case n.op == opMap && v.Kind == format.Array && child.Kind == format.Array && child.Len() == 2:
			err = n.convertPair(child, out)
		default:
			err = n.element.convert(child.Name, child, out)
		}
	}
	if err == nil {
		out.Close(mark)
	}
	return err
}

// convertPair converts an entry of a map whose keys are not strings.
func (n *node) convertPair(pair *format.Value, out *format.Builder) error {
	mark, err := out.Open("", format.Array)
	if err != nil {
		return err
	}
	if err := n.key.convert("", pair.Element(0), out); err != nil {
		return err
	}
	if err := n.element.convert("", pair.Element(1), out); err != nil {
		return err
	}
	out.Close(mark)
	return nil
}

func addDecimal(name string, v *format.Value, scale int, out *format.Builder) error {
	b, err := unbase64(name, v, out)
	if err != nil {
		return err
	}
	if len(b) == 0 {
		return out.Add(name, format.Value{})
	}
	return out.AddDecimal(name, b, scale)
}

func unbase64(name string, v *format.Value, out *format.Builder) ([]byte, error) {
	if err := out.Reserve(base64.StdEncoding.DecodedLen(len(v.S))); err != nil {
		return nil, err
	}
	start := len(out.Scratch)
	var err error
	out.Scratch, err = base64.StdEncoding.AppendDecode(out.Scratch, unsafe.Slice(unsafe.StringData(v.S), len(v.S)))
	if err != nil {
		return nil, fault.Badf("field %q: %s is not base64, as its schema demands", name, v)
	}
	return out.Scratch[start:], nil
}
