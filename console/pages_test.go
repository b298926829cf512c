package console_test

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
)

var screenshots = flag.String("screenshots", "", "a `folder` for a picture of every page, wide and narrow, in light and dark")

const traceback = `Traceback (most recent call last):
  File "support.py", line 41, in issue_refund
    return payments.refund(order["customer"], amount)
                           ~~~~~^^^^^^^^^^^^
KeyError: 'customer'`

// failedAgent plays a run that streams, waits, retries a step and fails. It takes the time that its steps claim only for a picture.
func failedAgent(c Client) string {
	l := begin(c, "support", Object{"input": Object{"order_id": "A-1", "amount": 12.5}, "key": "customer-17", "tags": []string{"web"}})
	id, number := l.Text("run_id"), 0
	spend := func(seconds float64) {
		if *screenshots != "" {
			time.Sleep(time.Duration(seconds * float64(time.Second)))
		}
	}
	step := func(key string, seconds float64, value any) {
		spend(seconds)
		l.Append(Object{"kind": "step", "key": key, "seconds": seconds, "value": value}).Want(200)
	}
	model := func(key, text string, seconds float64) {
		number += 2
		l.Append(Object{"kind": "chunk", "number": number, "key": key, "value": text},
			Object{"kind": "usage", "number": number + 1, "key": key, "usage": Object{"input_tokens": 812, "output_tokens": 46, "usd": 0.002}}).Want(200)
		step(key, seconds, text)
	}
	model("model-1", "Let me look that order up.", 0.9)
	step("look_up_order", 0.4, Object{"id": "A-1", "total": 12.5})
	l.Append(Object{"kind": "step", "key": "refund_policy", "seconds": 0.35, "value": "30 days"}).Want(200)
	spend(0.2)
	l.Append(Object{"kind": "retry", "key": "model-2", "seconds": 0.2, "error": Object{"type": "RateLimitError", "message": "429"}}).Want(200)
	spend(0.4)
	model("model-2", "A-1 arrived damaged, so I will refund it once that is approved.", 1.1)
	l.Append(ask("approve", "Refund 12.50 for order A-1?", yesOrNo)).Want(200)
	spend(1.8)
	c.Do("POST /v1/runs/"+id+"/answers", Object{"question_id": "approve", "action": "accept", "payload": Object{"approved": true}}).Want(202)
	spend(0.5)
	failure := Object{"type": "KeyError", "message": "'customer'", "step": "issue_refund", "stack": traceback}
	l.Append(Object{"kind": "failure", "key": "issue_refund", "seconds": 0.5, "error": failure}).Want(200)
	l.Call("fail", Object{"error": failure, "retryable": false, "strike": []string{"issue_refund"}}).Want(200)
	return id
}

func manySteps(c Client, count int) string {
	l := begin(c, "crawl", Object{})
	for from := 0; from < count; from += 250 {
		var records []Object
		for i := from; i < from+250; i++ {
			records = append(records, Object{"kind": "step", "key": fmt.Sprint("page-", i), "seconds": 0.01, "value": i})
		}
		l.Call("journal", Object{"records": records, "after": from + 2}).Want(200)
	}
	c.Finish(l.Response)
	return l.Text("run_id")
}

func TestEveryPageFitsAPhone(t *testing.T) {
	s := newStack(t)
	page := signedIn(s.Client, "/ui", Object{"viewport": phone})
	look := func(name, path string, texts ...string) {
		t.Helper()
		page.Call("goto", s.URL+path)
		Contains(t, page.Call("textContent", "body").Text(""), texts...)
		if width := page.Call("evaluate", "document.documentElement.scrollWidth").Raw(""); width != "360" {
			t.Errorf("%s is %s pixels wide", name, width)
		}
		if *screenshots == "" {
			return
		}
		for _, width := range []int{1200, 360} {
			for _, scheme := range []string{"light", "dark"} {
				page.Call("setViewportSize", Object{"width": width, "height": 860})
				page.Call("emulateMedia", Object{"colorScheme": scheme})
				page.Call("screenshot", Object{"path": filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme))})
			}
		}
	}
	look("empty-runs", "/ui", "No runs")
	look("empty-questions", "/ui/questions", "Nothing is waiting")
	look("empty-handlers", "/ui/handlers", "echo")
	look("empty-ledger", "/ui/ledger", "No procedures")
	look("sign-in", "/ui/sign-in", "API key")
	look("not-found", "/ui/runs/absent", "there is no run")

	failed := failedAgent(s.Client)
	look("failed", "/ui/runs/"+failed, "Step issue_refund failed", "2 tries", "usd 0.004", "Let me look")
	look("answered", "/ui/runs/"+failed+"/questions?id=approve", "Answered by admin")
	retry := s.Do("POST /v1/runs/"+failed+"/retry", nil).Want(202).Text("id")
	look("retry", "/ui/runs/"+retry, "carried over", "Retry of")

	count := 500
	if *screenshots != "" {
		count = 5000
	}
	many := manySteps(s.Client, count)
	look("many-steps", "/ui/runs/"+many, fmt.Sprint("page-", count-1), "Earlier")
	look("first-steps", "/ui/runs/"+many+"?start=1", "page-0", "Later")
	large := begin(s.Client, "export", Object{})
	large.Call("complete", Object{"result": strings.Repeat("x", 4<<20-2)}).Want(200)
	look("large-result", "/ui/runs/"+large.Text("run_id"), "The start of 4.0 MiB")

	long := strings.Repeat("退款审批流程", 4) + " مراجعة الطلب " + strings.Repeat("Überprüfung", 8)
	l := begin(s.Client, strings.Repeat("a_long_name_", 4), Object{"input": long, "key": long, "tags": []string{long, "日本語"}})
	l.Append(Object{"kind": "step", "key": long + long, "value": long}, ask(long, long, everyField), ask("ok", "هل توافق على استرداد المبلغ؟", yesOrNo)).Want(200)
	s.Do("PUT /v1/handlers/nightly", Object{"description": long, "cron": "0 2 29 2 *", "limits": []Object{{"active": 1, "by": "customer"}}}).Want(200)
	s.Start("nightly", nil)
	promote(s.Client, "triage-v2")
	promote(s.Client, long)
	look("long-names", "/ui/runs/"+l.Text("run_id"), long)
	look("runs", "/ui", "no worker is polling", "KeyError: 'customer'")
	look("questions", "/ui/questions", long)
	look("link", linkTo(s.Client, asked(s.Client, yesOrNo)), "Refund 12.50")
	look("handlers", "/ui/handlers", "1 active by customer", "1 queued", "0 2 29 2 *")
	look("ledger", "/ui/ledger", "served")
	Equal(t, page.Call("textContent", ".name:has(.served) a").Text(""), long)
}
