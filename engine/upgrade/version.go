package upgrade

import (
	"strconv"
	"strings"

	"golang.org/x/mod/semver"

	"keel/config/pattern"
	"keel/policy/gate"
)

var versionParts = pattern.Lazy(`(\d+)(?:\.(\d+))?(?:\.(\d+))?(?:-([0-9A-Za-z.-]+)|\.?((?:a|b|rc|dev)\d+))?`)

// floor reads the first version in a text, such as a range's lower bound, and counts the numbers that it states.
func floor(text string) (version string, stated int) {
	m := versionParts().FindStringSubmatch(text)
	if m == nil {
		return "", 0
	}
	for i, part := range m[1:4] {
		if part != "" {
			stated++
		}
		n, _ := strconv.Atoi(part)
		m[i+1] = strconv.Itoa(n)
	}
	return strings.TrimSuffix(strings.Join(m[1:4], ".")+"-"+m[4]+m[5], "-"), stated
}

func canonical(text string) string {
	version, _ := floor(text)
	return "v" + version
}

// compare orders the versions of any ecosystem by their first three numbers and their pre-release.
func compare(a, b string) int { return semver.Compare(canonical(a), canonical(b)) }

func jumpOf(from, to string) gate.Jump {
	a, b := canonical(from), canonical(to)
	switch {
	case !semver.IsValid(a) || !semver.IsValid(b):
		return gate.Unknown
	case semver.Major(a) != semver.Major(b), semver.Major(a) == "v0" && semver.MajorMinor(a) != semver.MajorMinor(b):
		return gate.Major
	case semver.MajorMinor(a) != semver.MajorMinor(b):
		return gate.Minor
	}
	return gate.Patch
}

var rangeTerm = pattern.Lazy(`([<>]=?|[\^~=]|- )?\s*v?(\d[\w.*+-]*)`)

// allows says whether a version lies in one of npm's ranges.
func allows(ranges, version string) bool {
	for alternative := range strings.SplitSeq(ranges, "||") {
		fits, span := true, strings.Contains(alternative, " - ")
		for _, term := range rangeTerm().FindAllStringSubmatch(alternative, -1) {
			operator := term[1]
			if span {
				operator = map[string]string{"": ">=", "-": "<="}[strings.TrimSpace(operator)]
			}
			fits = fits && meets(version, operator, term[2])
		}
		if fits {
			return true
		}
	}
	return false
}

func meets(version, operator, bound string) bool {
	low, stated := floor(bound)
	own, _ := floor(version)
	shares := func(numbers int) bool {
		if numbers == 3 {
			return own == low
		}
		return strings.HasPrefix(own, strings.Join(strings.SplitAfter(low, ".")[:numbers], ""))
	}
	switch order := compare(own, low); operator {
	case ">=":
		return order >= 0
	case ">":
		return order > 0 && !shares(stated)
	case "<":
		return order < 0
	case "<=":
		return order <= 0 || shares(stated)
	case "~":
		return order >= 0 && shares(min(stated, 2))
	case "^":
		fixed := 1
		for fixed < stated && strings.HasPrefix(low, strings.Repeat("0.", fixed)) {
			fixed++
		}
		return order >= 0 && shares(fixed)
	}
	return shares(stated)
}
