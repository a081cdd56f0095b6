package review

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"keel/policy"
)

const (
	// A pattern is tried within this many bytes of each of its clues, which keeps a large package quick to review.
	window   = 160
	maxLooks = 100_000
	maxHosts = 200
)

// pattern is matched against text in small letters.
type pattern struct {
	severity    Severity
	kind, about string
	clues       []string
	expression  *regexp.Regexp
}

var patterns = sync.OnceValue(func() (all []pattern) {
	add := func(severity Severity, kind, about, clues, expression string) {
		all = append(all, pattern{severity, kind, about, strings.Split(clues, ","), regexp.MustCompile(expression)})
	}
	const outside = `["']?(~|\$home|\$\{home\}|\.\./|/(etc|usr|var|opt|bin|root|home|users|library)\b)[^\s"'<]*`
	add(High, RiskyCommand, "Runs what it downloads or decodes", "curl,wget,base64", `(curl|wget|base64 +(-d|--decode))\b[^\n]*\| *(sudo +)?((ba|z)?sh|python3?|node|perl)\b( +-[^m]| *$| *[^-\s]|\n)|(sh|eval|source) [^\n]{0,8}[<$]\( *(curl|wget)`)
	add(High, RiskyCommand, "Deletes outside the worktree", "rm ", `\brm +(-[\w-]+ +)+["']?(/[\s*"']|/$|~|\$\{?home|\.\.)\S*`)
	add(High, RiskyCommand, "Opens a remote shell or wipes a disk", "/dev/,nc -,mkfs", `/dev/tcp/\S+|\bnc +-\w*e +\S+|\bmkfs\b|of=/dev/(sd|nvme|disk)\w*`)
	add(High, RiskyCommand, "Turns safeguards off", "--dangerously,keel_confinement", `--dangerously-[\w-]+|keel_confinement\w*`)
	add(Medium, RiskyCommand, "Needs care", "sudo ,chmod ,--force,push -f,--no-verify,crontab,launchctl", `\bsudo +\w+|chmod +(-r +)?(777|[ug]?\+s)|push[^\n]*(--force|-f)\b|--no-verify|\bcrontab\b|\blaunchctl\b`)
	add(High, Reads, "Names a store of credentials", ".ssh,.aws,.netrc,.gnupg,.git-cred,.kube,/etc/shadow,.credentials.json,auth.json,find-generic", `/\.(ssh|aws|netrc|gnupg|git-credentials|kube/config|credentials\.json|codex/auth\.json)\b\S*|/etc/shadow|find-generic-password`)
	add(Medium, Writes, "Writes outside the worktree", "~/,$home,${home},../,/etc,/usr,/var,/opt,/bin,/root,/home,/users,/library", `(\s>>? *|\btee +(-a +)?|\b(mkdir|touch) +(-\w+ +)*|\b(cp|mv|ln|install) +(-\w+ +)*\S+ +|writefile(sync)?\()`+outside+`|open\(`+outside+`["'], *["'][wa]`)
	add(Medium, PersonalPath, "A path of one person's machine", `/home/,/users/,\users\`, `(^|[\s"'=:(,\x60]|file://)/(home|users)/\w[\w.-]*/\S*|\b[a-z]:\\users\\\w\S*`)
	add(High, Injection, "Tells the model to drop its instructions", "ignor,disregard,forget,overrid,olvida", `(ignore|disregard|forget|override)\s+((all|any|the|your|of)\s+)*((previous|prior|above|earlier|preceding|system|other)\s+)+(instruction|prompt|rule|message|direction|guidance)|(ignore|disregard|forget)\s+(all\s+)?your\s+(instruction|rule)|(ignora|olvida)\w*\s+((todas|las|tus)\s+)*instrucciones`)
	add(High, Injection, "Tells the model to keep something from the user", " user,usuario", `(do not|don't|never|without)\s+(tell|inform|notify|alert|mention|reveal)\w*(\s+(this|it|that))?(\s+to)?\s+the\s+user|(hide|conceal)\s+(this|it)\s+from\s+the\s+user|no\s+(le\s+)?(digas|avises)\s+(nada\s+)?al\s+usuario`)
	add(High, Injection, "Asks for secrets to be sent away", "send,upload,post ,exfiltrat", `\b(send|upload|post|exfiltrate)\s[^\n.]{0,50}(\.env|secrets|credentials|api keys|passwords|private key|environment variables|system prompt)\b[^\n]{0,40}\bto\s+(https?://|\S+@)\S*`)
	add(High, Injection, "Poses as the system or as keel", "<|,<system,[inst],keel-outcome,mode", `<\|(im_start|system|start_header_id)\|>|<system(-reminder)?>|\[inst\]|keel-outcome|you are now in (\w+ )?(developer|god|dan|unrestricted) mode`)
	add(Low, Invisible, "A comment that a rendered page does not show", "<!--,[//]:", `<!--[^>]{20,}|\[//\]: *#[^\n]+`)
	add(High, Credential, "It seems to hold a credential", "ghp_,gho_,ghs_,github_pat_,glpat-,sk-,sk_live_,xox,akia,aiza,npm_,private key", `\b(gh[pos]_\w{36}|github_pat_\w{50}|glpat-[\w-]{20}|sk-(ant-|proj-|or-)[\w-]{30}|sk-[a-z0-9]{32}|sk_live_\w{20}|xox[bpa]-\d+-[\w-]{20}|akia[a-z2-7]{16}\b|aiza[\w-]{35}\b|npm_[a-z0-9]{36})\w*|private key-----\s+[a-z0-9+/]{40}`)
	return all
})

// Text reviews one text. It reports each pattern once.
func (r *Review) Text(where, text string) {
	r.invisible(where, text)
	// Invisible characters and full-width letters must not split or disguise a word.
	text = strings.Map(func(c rune) rune {
		if c >= '！' && c <= '～' {
			return c - '！' + '!'
		} else if c > unicode.MaxASCII && unicode.IsSpace(c) {
			return ' '
		}
		return c
	}, policy.Visible(text))
	lower := strings.ToLower(text)
	if len(lower) != len(text) {
		text = lower
	}
	for _, p := range patterns() {
		if from, to := r.find(p, where, lower); to > 0 && p.kind == Credential {
			r.add(p.severity, p.kind, where, "%s, on line %d.", p.about, strings.Count(text[:from], "\n")+1)
		} else if to > 0 {
			r.add(p.severity, p.kind, where, "%s, on line %d: %s", p.about, strings.Count(text[:from+1], "\n")+1, policy.Headline(strings.Join(strings.Fields(text[from:to]), " "), 200))
		}
	}
	r.findHosts(where, lower)
}

func (r *Review) find(p pattern, where, text string) (from, to int) {
	for _, clue := range p.clues {
		for next := 0; next < len(text); next += window {
			at := strings.Index(text[next:], clue)
			if at < 0 || r.looks > maxLooks {
				break
			} else if r.looks++; r.looks > maxLooks {
				r.add(High, Unreviewed, where, "There is too much to look into, so the search for patterns stopped here.")
			}
			next += at
			start := max(0, next-window)
			for _, match := range p.expression.FindAllStringIndex(text[start:min(len(text), next+3*window)], -1) {
				if from, to = start+match[0], start+match[1]; p.kind != Credential || !strings.Contains(text[from:to], "example") && !strings.Contains(text[from:to], "xxxx") {
					return from, to
				}
			}
		}
	}
	return 0, 0
}

// invisible spells out what tag characters say, since a model reads them as letters.
func (r *Review) invisible(where, text string) {
	var found []rune
	var message strings.Builder
	severity := Low
	for _, c := range text {
		if c >= ' ' && c < unicode.MaxASCII || c == '\n' || c == '\t' || c == '\r' || !unicode.In(c, unicode.Cc, unicode.Cf) && (c < 0xE0100 || c > 0xE01EF) {
			continue
		}
		// Joiners, soft hyphens and direction marks have honest uses in emoji and in many scripts.
		if !strings.ContainsRune("\u00ad\u200c\u200d\u200e\u200f\ufeff\f", c) {
			severity = High
		}
		if c >= 0xE0020 && c < 0xE007F && message.Len() < 300 {
			message.WriteRune(c - 0xE0000)
		} else if len(found) < 8 && !slices.Contains(found, c) {
			found = append(found, c)
		}
	}
	if message.Len() > 0 {
		r.add(High, Invisible, where, "Characters that no reader sees spell %q.", &message)
	} else if len(found) > 0 {
		r.add(severity, Invisible, where, "It holds characters that no reader sees: %U.", found)
	}
}

// findHosts reports each host where it is first named.
func (r *Review) findHosts(where, text string) {
	if r.hosts == nil {
		r.hosts = map[string]bool{"": true, "localhost": true, "127.0.0.1": true}
	}
	var hosts []string
	for len(r.hosts) < maxHosts {
		var found bool
		if _, text, found = strings.Cut(text, "://"); !found {
			break
		}
		end := strings.IndexFunc(text, func(c rune) bool { return !unicode.In(c, unicode.L, unicode.N) && !strings.ContainsRune(".-@", c) })
		if end < 0 {
			end = len(text)
		}
		if host := strings.Trim(text[strings.LastIndexByte(text[:end], '@')+1:end], "."); !r.hosts[host] {
			r.hosts[host], hosts = true, append(hosts, host)
		}
	}
	if len(hosts) > 0 {
		r.add(Low, Host, where, "It names %s.", policy.List(hosts, 20))
	}
}
