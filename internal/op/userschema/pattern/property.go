package pattern

import (
	"cmp"
	"strings"
	"unicode"
)

// derived are the binary properties that are unions of package unicode's tables.
var derived = map[string][]*unicode.RangeTable{
	"Alphabetic":      {unicode.L, unicode.Nl, unicode.Other_Alphabetic, unicode.Other_Lowercase, unicode.Other_Uppercase},
	"Lowercase":       {unicode.Ll, unicode.Other_Lowercase},
	"Uppercase":       {unicode.Lu, unicode.Other_Uppercase},
	"Cased":           {unicode.Ll, unicode.Lu, unicode.Lt, unicode.Other_Lowercase, unicode.Other_Uppercase},
	"Math":            {unicode.Sm, unicode.Other_Math},
	"Grapheme_Extend": {unicode.Me, unicode.Mn, unicode.Other_Grapheme_Extend},
	"ID_Start":        {unicode.L, unicode.Nl, unicode.Other_ID_Start},
	"ID_Continue":     {unicode.L, unicode.Nl, unicode.Other_ID_Start, unicode.Mn, unicode.Mc, unicode.Nd, unicode.Pc, unicode.Other_ID_Continue},
}

// property returns the set that \p{name} stands for, or nil.
func property(name string) ranges {
	key, value, paired := strings.Cut(name, "=")
	switch {
	case paired && (key == "Script" || key == "sc"):
		return fromTable(unicode.Scripts[value])
	case paired && (key == "General_Category" || key == "gc"):
		return fromTable(category(value))
	case name == "Any":
		return everything
	case name == "ASCII":
		return ranges{{0, unicode.MaxASCII}}
	case name == "Assigned":
		return fromTables(unicode.Cn).inverted()
	case derived[name] != nil:
		return fromTables(derived[name]...)
	case emoji[name] != nil:
		return emoji[name]
	}
	return fromTable(cmp.Or(category(name), unicode.Properties[name]))
}

func category(name string) *unicode.RangeTable {
	return unicode.Categories[cmp.Or(unicode.CategoryAliases[name], name)]
}

func fromTable(table *unicode.RangeTable) ranges {
	if table == nil {
		return nil
	}
	return fromTables(table)
}
