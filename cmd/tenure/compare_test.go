package main_test

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// compareUser runs "tenure compare" in a folder of its own, with no server and no key.
type compareUser struct {
	t   *testing.T
	dir string
}

func newCompareUser(t *testing.T, files map[string]string) compareUser {
	t.Parallel()
	u := compareUser{t, t.TempDir()}
	for name, text := range files {
		Check(t, os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600))
	}
	return u
}

func (u compareUser) compare(code int, args string) Result {
	u.t.Helper()
	cmd := Command(nil, Binary(u.t), append([]string{"compare"}, strings.Fields(args)...)...)
	cmd.Dir = u.dir
	r := Run(u.t, cmd)
	if r.Code != code {
		u.t.Fatalf("%s: exit code %d, want %d:\n%s%s", args, r.Code, code, r.Stdout, r.Stderr)
	}
	return r
}

func (u compareUser) read(name string) string {
	text, err := os.ReadFile(filepath.Join(u.dir, name))
	Check(u.t, err)
	return string(text)
}

func TestCompareGatesOnItsVerdict(t *testing.T) {
	const header = "id,kind,score,cost,error\n"
	u := newCompareUser(t, map[string]string{
		"old.csv":    header + resultRows("a", 24, "easy,0,2,") + resultRows("b", 8, "hard,1,2,"),
		"new.csv":    header + resultRows("a", 24, "easy,1,3,") + resultRows("b", 8, "hard,0,3,"),
		"broken.csv": header + resultRows("a", 8, "easy,1,3,") + resultRows("b", 8, "hard,0,3,429"),
	})
	Contains(t, u.compare(0, "old.csv new.csv").Stdout, "The new results are better: they won 24 cases and lost 8, of 32.", "from 0.250 to 0.750", "+50%")
	answer := Response{T: t, Body: []byte(u.compare(3, "new.csv old.csv --json").Stdout)}
	var fields []string
	for _, name := range strings.Fields("verdict cases won tied lost missing old_mean new_mean gain") {
		fields = append(fields, answer.Raw(name))
	}
	Equal(t, strings.Join(fields, " "), `"worse" 32 8 0 24 0 0.75 0.25 -0.5`)
	Contains(t, answer.Raw("lower")+" "+answer.Raw("upper"), "-0.73", " -0.18")

	Contains(t, u.compare(3, "old.csv new.csv --slice kind").Stdout, `The new results are worse where kind is "hard".`)
	Contains(t, u.compare(4, "old.csv broken.csv --allow-undecided").Stdout,
		"Too many scores are missing", "24 cases (0 in the old results, 24 in the new)", `would be "better"`, "--allow-undecided does not apply")
	Contains(t, u.compare(0, "old.csv old.csv --no-worse-than 0.1").Stdout, "no worse, to within 0.1")
	Contains(t, u.compare(4, "old.csv new.csv --delta 1e-4").Stdout, "cases in all would decide")
	ranked := Response{T: t, Body: []byte(u.compare(0, "old.csv old.csv new.csv --json").Stdout)}
	Equal(t, ranked.Each("candidates", "name"), []string{"new.csv", "old.csv"})
	Equal(t, ranked.Text("verdict")+ranked.Raw("candidates.1.close_to_best"), "betterfalse")

	for args, want := range map[string]string{
		"old.csv new.csv --delta NaN":                     "--delta is NaN",
		"old.csv new.csv --no-worse-than 3":               "--no-worse-than is 3",
		"old.csv new.csv -o a.md -o a.pdf":                "must end in .md or .html",
		"old.csv broken.csv --where kind=hard -o a.md":    `of broken.csv has "429"`,
		"old.csv new.csv --column tokens=usage.n -o a.md": `no column "usage.n"`,
	} {
		Contains(t, u.compare(1, args).Stderr, want)
	}
	_, err := os.Stat(filepath.Join(u.dir, "a.md"))
	Equal(t, os.IsNotExist(err), true)
}

func TestCompareReportsKeepUsersTextAsText(t *testing.T) {
	hostile := "<img src=x> `a|b\\|\n# @all [x](http://x)\x1b[2J"
	row := func(id string, score int, output string) string {
		return fmt.Sprintf(`%s,%d,"%s","%s","%[3]s"`+"\n", id, score, hostile, output)
	}
	const header = "id,score,input,output,kind\n"
	long := strings.Repeat("<long>", 300)
	old, candidate := header+row("a", 1, "right"), header+row("a", 0, "wrong")
	for i := range 150 {
		old, candidate = old+row(fmt.Sprint("b", i), 1, long), candidate+row(fmt.Sprint("b", i), 0, long)
	}
	u := newCompareUser(t, map[string]string{"old.csv": old + row("c", 0, "") + row("d", 0, ""), "<b>.csv": candidate + row("c", 1, "")})
	printed := u.compare(3, "old.csv <b>.csv <b>.csv --slice kind -o a.md -o a.html").Stdout
	Equal(t, strings.Contains(printed, "\x1b"), false)

	page := u.read("a.html")
	Contains(t, html.UnescapeString(page), "<pre>"+hostile+`</pre><td class="excerpt"><pre>right</pre><td class="excerpt"><pre>wrong</pre>`, "not in the file", "the 100 largest losses")
	Equal(t, regexp.MustCompile(`<script|<img|<b>|<link|href=|url\(|ZgotmplZ`).FindString(page), "")

	markdown := u.read("a.md")
	Contains(t, markdown, "## &lt;b&gt;.csv, the best of 2 candidates, is worse", "The HTML report has ",
		"| `a` | 1 | 0 | `` <img src=x> `a\\|b\\\u2060\\| ⏎ # @all [x](http://x) [2J `` | `right` | `wrong` |\n")
	Equal(t, len(markdown) < 65_536, true)
}

func TestCompareRefusesFilesThatItWouldPairWrongly(t *testing.T) {
	u := newCompareUser(t, map[string]string{
		"old.csv": "id,input,score\n1,a,0\n2,b,0\n3,c,1\n", "shifted.csv": "id,input,score\n1,c,1\n2,a,0\n3,b,1\n", "wide.csv": "id,old,new\n1,0,1\n2,1,1\n",
	})
	Contains(t, u.compare(1, "old.csv shifted.csv").Stderr, "under another id")
	Contains(t, u.compare(4, "old.csv shifted.csv --column id=input").Stdout, "1 won, 2 tied")
	const advice = "--column baseline_utility=OLD --column candidate_utility=NEW"
	Contains(t, u.compare(1, "wide.csv").Stderr, advice)
	Contains(t, u.compare(1, "wide.csv wide.csv --metric old,new").Stderr, advice)
	Contains(t, u.compare(4, "wide.csv --column baseline_utility=old --column candidate_utility=new").Stdout, "1 won, 1 tied")
}
