package code

import (
	"keel/engine/code/golang"
	"keel/engine/code/java"
	"keel/engine/code/javascript"
	"keel/engine/code/python"
	"keel/engine/code/source"
)

// languages lists what keel can read. The first that claims a file gets it.
func languages() []source.Language {
	return []source.Language{javascript.New(), python.Language{}, golang.Language{}, java.Language{}}
}
