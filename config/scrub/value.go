package scrub

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// Value takes the secrets out of every exported text that pointer leads to, and reports whether there were any.
// What it shares with other values is copied before it is changed.
func Value[T any](pointer *T) bool {
	if !Active() {
		return false
	}
	target := reflect.ValueOf(pointer).Elem()
	clean, changed := cleaned(target)
	if changed {
		target.Set(clean)
	}
	return changed
}

// cleaned returns a copy of v without secrets, if it has any.
func cleaned(v reflect.Value) (clean reflect.Value, changed bool) {
	// edit returns the copy, which is made at the first change.
	edit := func() reflect.Value {
		if !changed {
			clean, changed = shallowCopy(v), true
		}
		return clean
	}
	switch v.Kind() {
	case reflect.String:
		if text := Text(v.String()); text != v.String() {
			edit().SetString(text)
		}
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() {
			break
		}
		if inner, ok := cleaned(v.Elem()); ok && v.Kind() == reflect.Pointer {
			edit().Set(inner.Addr())
		} else if ok {
			edit().Set(inner)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanInterface() {
				if field, ok := cleaned(v.Field(i)); ok {
					edit().Field(i).Set(field)
				}
			} else if v.Field(i).Kind() == reflect.Struct && v.Type().Field(i).Anonymous {
				promoted(v.Field(i), func() reflect.Value { return edit().Field(i) })
			}
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 {
			if data := cleanedBytes(v); !bytes.Equal(data, v.Bytes()) {
				edit().SetBytes(data)
			}
			break
		}
		for i := range v.Len() {
			if item, ok := cleaned(v.Index(i)); ok {
				edit().Index(i).Set(item)
			}
		}
	case reflect.Map:
		for key, item := range v.Seq2() {
			if cleanItem, ok := cleaned(item); ok {
				item = cleanItem
				edit().SetMapIndex(key, item)
			}
			if cleanKey, ok := cleaned(key); ok {
				edit().SetMapIndex(key, reflect.Value{})
				edit().SetMapIndex(cleanKey, item)
			}
		}
	}
	return clean, changed
}

// promoted cleans the exported fields of an embedded struct whose own type is not exported.
func promoted(v reflect.Value, edit func() reflect.Value) {
	for i := range v.NumField() {
		if v.Field(i).CanInterface() {
			if field, ok := cleaned(v.Field(i)); ok {
				edit().Field(i).Set(field)
			}
		}
	}
}

func shallowCopy(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	switch v.Kind() {
	case reflect.Slice:
		c.Set(reflect.AppendSlice(c, v))
	case reflect.Map:
		c.Set(reflect.MakeMap(v.Type()))
		for key, item := range v.Seq2() {
			c.SetMapIndex(key, item)
		}
	default:
		c.Set(v)
	}
	return c
}

// cleanedBytes keeps JSON valid where a secret stood outside a string, as a number can.
func cleanedBytes(v reflect.Value) []byte {
	data := Bytes(v.Bytes())
	if v.Type() == reflect.TypeFor[json.RawMessage]() && !bytes.Equal(data, v.Bytes()) && !json.Valid(data) {
		data, _ = json.Marshal(string(data))
	}
	return data
}
