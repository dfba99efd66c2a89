package protobuf

import (
	"context"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"millrace/connectors/format/registry"
)

const mainFile = "schema"

// builtIn are the files that a registry expects its clients to have, beside google/protobuf.
var builtIn = map[string]string{
	"confluent/type/decimal.proto": "package confluent.type; " +
		"message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
	"google/type/date.proto": "package google.type; " +
		"message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
	"google/type/decimal.proto": "package google.type; " +
		"message Decimal { string value = 1; }",
	"google/type/latlng.proto": "package google.type; " +
		"message LatLng { double latitude = 1; double longitude = 2; }",
	"google/type/money.proto": "package google.type; " +
		"message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
	"google/type/timeofday.proto": "package google.type; " +
		"message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
}

// link compiles the text of a .proto file. Custom options do not bear on the wire, so they are
// dropped, and an import that is not available counts as empty: that is an error only if a type from it is used.
func link(source registry.Source) (protoreflect.FileDescriptor, error) {
	texts := map[string]string{}
	for _, ref := range source.References {
		texts[ref.Name] = ref.Text
	}
	texts[mainFile] = source.Text
	standard := protocompile.WithStandardImports(protocompile.CompositeResolver{})
	resolve := func(name string) (protocompile.SearchResult, error) {
		if found, err := standard.FindFileByPath(name); err == nil {
			return found, nil
		}
		text, ok := texts[name]
		if !ok {
			text = `syntax = "proto3"; ` + builtIn[name]
		}
		return parse(name, text)
	}
	compiler := protocompile.Compiler{Resolver: protocompile.ResolverFunc(resolve), MaxParallelism: 1}
	files, err := compiler.Compile(context.Background(), mainFile)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

func parse(name, text string) (protocompile.SearchResult, error) {
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	result, err := parser.ResultFromAST(tree, true, handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	file := result.FileDescriptorProto()
	dropCustomOptions(file.ProtoReflect())
	return protocompile.SearchResult{Proto: file}, nil
}

func dropCustomOptions(m protoreflect.Message) {
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case !field.IsList():
			dropCustomOptions(value.Message())
		default:
			list := value.List()
			kept := 0
			for i := range list.Len() {
				element := list.Get(i)
				option, _ := element.Message().Interface().(*descriptorpb.UninterpretedOption)
				if !slices.ContainsFunc(option.GetName(), (*descriptorpb.UninterpretedOption_NamePart).GetIsExtension) {
					dropCustomOptions(element.Message())
					list.Set(kept, element)
					kept++
				}
			}
			list.Truncate(kept)
		}
		return true
	})
}
