package source

import (
	"slices"
	"strings"
)

// InFolder says whether any folder above a file has one of the names.
func InFolder(path string, names ...string) bool {
	for folder := range strings.SplitSeq(Dir(path), "/") {
		if slices.Contains(names, folder) {
			return true
		}
	}
	return false
}

// InTestFolder says whether a file lies where tests usually do.
func InTestFolder(path string) bool {
	return InFolder(path, "test", "tests", "__tests__", "__test__", "spec", "specs", "e2e")
}

// InFixtureFolder says whether a file lies where the inputs of tests usually do.
func InFixtureFolder(path string) bool {
	return InFolder(path, "fixtures", "fixture", "__fixtures__", "__testfixtures__", "testdata", "test-data", "test_data", "snapshots", "__snapshots__")
}
