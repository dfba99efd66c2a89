package mapping

import (
	"strconv"

	"millrace/connectors/column"
	"millrace/connectors/fault"
	"millrace/connectors/format"
)

// To place a value is to write it, and what is in it, to the columns that the plan has for its place in the row.

// place places v at the node of a matcher. It reports whether the plan has any use for such a value.
func (t *target) place(m *matcher, v *format.Value) (used bool, err error) {
	for _, c := range m.columns {
		t.fed = t.fed || !v.Synthetic
		if m.needsFitting {
			err = t.putFitted(c, v)
		} else {
			err = t.rows.Put(c, v)
		}
		if err != nil {
			return true, err
		}
	}
	switch {
	case v.Kind == format.Object && m.fields != nil:
		return true, t.placeFields(m, v)
	case v.Kind == format.Array && m.readsElements():
		return true, t.placeElements(m, v)
	case v.Kind == format.Null, v.Kind == format.Text && v.S == "":
		// An empty value in place of an object or an array leaves the columns within it at their defaults.
		t.fed = t.fed || m != &t.root
		return true, nil
	case m.group >= 0 && len(m.columns) == 0 && !t.hasProtobufParts(v):
		return true, t.badRecord(m.name, fault.Badf("%s is not an array", v))
	}
	return len(m.columns) > 0, nil
}

func (t *target) placeElements(m *matcher, array *format.Value) error {
	t.fed = true
	if m.group >= 0 {
		if err := t.putGroup(m.group, array); err != nil {
			return err
		}
	}
	index := 0
	wanted := len(m.elements)
	for element := range array.Children {
		if wanted == 0 {
			break
		}
		if n := m.elements[index]; n != nil {
			wanted--
			child := m.children[n]
			if child == nil {
				child = m.child(n, strconv.Itoa(index))
			}
			if _, err := t.place(child, element); err != nil {
				return err
			}
		}
		index++
	}
	return nil
}

func (t *target) placeFields(m *matcher, object *format.Value) error {
	m.forgetIfLarge()
	m.objectNumber++
	firstOtherCase := len(t.otherCase)
	inside := object.Inside()
	for i := 0; i < len(inside); i += inside[i].Span() {
		v := &inside[i]
		f := m.find(v.Name, len(t.unknown) < maxUnknown)
		if f == nil {
			continue
		}
		twice := f.lastObject == m.objectNumber
		f.lastObject = m.objectNumber
		var err error
		switch {
		case f.column >= 0 && !twice:
			t.fed = t.fed || !v.Synthetic
			err = t.rows.Put(f.column, v)
		case f.column >= 0:
			err = t.badRecord(t.table.Columns[f.column].Name, column.GivenTwice(f.name))
		case f.matcher == nil && len(t.unknown) >= maxUnknown:
			// The field is unknown, and the row has too many of those to record it.
		case twice:
			err = t.badRecord("", column.GivenTwice(m.path+f.name))
		case f.exact != nil:
			t.otherCase = append(t.otherCase, fieldValue{f, v})
		default:
			err = t.placeField(fieldValue{f, v})
		}
		if err != nil {
			return err
		}
	}
	if len(t.otherCase) > firstOtherCase {
		return t.placeOtherCase(m, firstOtherCase)
	}
	return nil
}

// placeField places a field that does not simply go to one column, or records it as unknown.
func (t *target) placeField(f fieldValue) (err error) {
	if f.mayFeed != nil {
		t.nested = append(t.nested, f)
	}
	used := false
	if f.matcher != nil {
		used, err = t.place(f.matcher, f.value)
	}
	switch {
	case used, f.value.Meaning == format.Declared:
	case f.value.Meaning == format.Oneof && f.value.Kind == format.Object:
		return t.placeOneofMember(f)
	default:
		t.unknown = append(t.unknown, f)
	}
	return err
}

// placeOtherCase places the fields of an object that differ in letter case from their columns. It runs at the end
// of the object, because such a field is unknown if the object also has the exact name.
func (t *target) placeOtherCase(m *matcher, first int) error {
	t.schemaSensitive = true // a column of the field's own spelling may have been added
	for i := first; i < len(t.otherCase); i++ {
		f := t.otherCase[i]
		if f.exact.lastObject == m.objectNumber {
			t.unknown = append(t.unknown, f)
		} else if err := t.placeField(f); err != nil {
			return err
		}
	}
	clear(t.otherCase[first:])
	t.otherCase = t.otherCase[:first]
	return nil
}
