package fakesqs

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	maxAttributes    = 10
	maxAttributeName = 256
)

var (
	attributeName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	reservedName  = regexp.MustCompile(`^(?i:aws|amazon)\.`)
	number        = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
)

// attributes are a message's attributes by name.
type attributes map[string]attribute

type attribute struct {
	DataType    string
	StringValue string `json:",omitempty"`
	BinaryValue []byte `json:",omitempty"`
}

func newAttribute(dataType, value string) attribute {
	a := attribute{DataType: dataType}
	if a.kind() == "Binary" {
		a.BinaryValue = []byte(value)
	} else {
		a.StringValue = value
	}
	return a
}

// kind is the data type without its custom label.
func (a attribute) kind() string {
	kind, _, _ := strings.Cut(a.DataType, ".")
	return kind
}

func (a attribute) value() string {
	if a.kind() == "Binary" {
		return string(a.BinaryValue)
	}
	return a.StringValue
}

func (as attributes) check() *refusal {
	if len(as) > maxAttributes {
		return invalid("MessageAttributes", fmt.Sprintf("Number of message attributes [%d] exceeds the allowed maximum [%d]", len(as), maxAttributes))
	}
	for name, a := range as {
		var problem string
		switch kind := a.kind(); {
		case len(name) > maxAttributeName || !attributeName.MatchString(name) || reservedName.MatchString(name):
			problem = "has an invalid or reserved name"
		case len(a.DataType) > maxAttributeName || kind != "String" && kind != "Number" && kind != "Binary":
			problem = "must have the type String, Number or Binary"
		case a.value() == "":
			problem = "must have a value of its type"
		case kind == "Number" && !number.MatchString(a.StringValue):
			problem = "is not a number"
		case !legalText(a.StringValue):
			problem = "has a character that is not legal in XML"
		default:
			continue
		}
		return invalid("MessageAttributes", fmt.Sprintf("Attribute %q %s", name, problem))
	}
	return nil
}

// matching returns the attributes asked for by name, by "prefix.*" or by "All".
func (as attributes) matching(patterns []string) attributes {
	if len(as) == 0 || slices.Contains(patterns, "All") || slices.Contains(patterns, "*") {
		return as
	}
	selected := attributes{}
	for _, pattern := range patterns {
		prefix, wildcard := strings.CutSuffix(pattern, ".*")
		for name, a := range as {
			if name == pattern || wildcard && strings.HasPrefix(name, prefix) {
				selected[name] = a
			}
		}
	}
	return selected
}

// md5 is the digest that the SQS developer guide defines, or "" for no attributes.
func (as attributes) md5() string {
	if len(as) == 0 {
		return ""
	}
	encoded := make([]byte, 0, 256)
	field := func(text string) {
		encoded = append(binary.BigEndian.AppendUint32(encoded, uint32(len(text))), text...)
	}
	for _, name := range slices.Sorted(maps.Keys(as)) {
		a := as[name]
		transport := byte(1)
		if a.kind() == "Binary" {
			transport = 2
		}
		field(name)
		field(a.DataType)
		encoded = append(encoded, transport)
		field(a.value())
	}
	return md5Hex(encoded)
}

func md5Hex(data []byte) string {
	digest := md5.Sum(data)
	return hex.EncodeToString(digest[:])
}
