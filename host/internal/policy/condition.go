package policy

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// quantifier is what [*] means in a condition.
type quantifier bool

const (
	anyElement   quantifier = false
	everyElement quantifier = true
)

// condition is one test of the values at a path.
type condition struct {
	path *path
	test test
	// composedTest is test with its operand in NFC. It is nil where no text is compared.
	composedTest test
	decomposed   bool // the operand is not in NFC
	over         quantifier
	ifMissing    truth  // the answer for an absent or null value
	secret       bool   // the path overlaps one that is redacted
	unquoted     bool   // the path's names say that it leads to a secret
	phrase       string // completes "args.x must …"
}

// conditions hold if each of them does.
type conditions []*condition

func readConditions(list *jsonc.Node, over quantifier, redacted []*path) conditions {
	return readConditionsWith(readPath, list, over, redacted)
}

func readConditionsWith(readPath func(*jsonc.Node) *path, list *jsonc.Node, over quantifier, redacted []*path) conditions {
	var all conditions
	for _, n := range list.Elements() {
		if c := readCondition(readPath, n, over); c != nil {
			c.secret = slices.ContainsFunc(redacted, c.path.overlaps)
			all = append(all, c)
		}
	}
	return all
}

func readCondition(readPath func(*jsonc.Node) *path, n *jsonc.Node, over quantifier) *condition {
	if !n.Object("path", "op", "value", "default") {
		return nil
	}
	c := &condition{path: readPath(n.Need("path", `"args.name"`)), over: over}
	op, operand := readOperator(n.Need("op", `"eq"`)), n.Need("value", "true")
	if op == nil || operand == nil {
		return nil
	}
	before := n.ProblemCount()
	c.test = op.compile(operand)
	if c.path == nil || n.ProblemCount() > before {
		return nil
	}
	if op.comparesText {
		c.composedTest = c.test
		if composed := composeOperand(op.name, operand); composed != nil {
			c.composedTest, c.decomposed = op.compile(composed), true
		}
	}
	c.phrase = op.phrase + " " + show(operand.Value(), maxOperand)
	if c.unquoted = c.path.namesSecret(); c.unquoted && slices.Contains([]string{"eq", "neq", "in", "not_in"}, op.name) {
		c.phrase = notShown // the operand may be the secret itself
	}
	if op.name == "exists" {
		c.phrase, c.ifMissing = "be given", truthOf(!operand.Flag())
		if c.ifMissing == yes {
			c.phrase = "be left out"
		}
	}
	if _, f := c.test(rawjson.Quote("")); f != nil && c.path.ofGrant() {
		operand.Fail("%s is always a string, so this would deny every call; compare it with a string", c.path.text)
	}
	c.readDefault(n.Get("default"))
	return c
}

// readDefault settles the answer for a missing value. With [*] in the path the
// default stands for one element or, as a list, for all of them.
func (c *condition) readDefault(n *jsonc.Node) {
	if n == nil {
		return
	}
	if n.Kind == rawjson.Null {
		n.Fail(`a null "default" is the same as none; remove it`)
		return
	}
	holds, f := c.judge(n.Value())
	if f != nil && n.Kind == rawjson.List && c.path.fansOut() {
		each := *c
		each.path = &path{steps: []step{{index: anyIndex}}}
		holds, _, f = each.evaluate(&Input{Arguments: n.Value()})
	}
	if f != nil {
		n.Fail(`"default" %s; give it the type that the condition compares`, f.complaint)
	}
	c.ifMissing = holds
}

// judge tests one value as sent and in NFC.
func (c *condition) judge(v rawjson.Value) (truth, *fault) {
	asSent, f := c.test(v)
	if f != nil || c.composedTest == nil {
		return truthOf(asSent), f
	}
	composed, exact := compose(v)
	if !c.decomposed && bytes.Equal(composed, v) {
		return truthOf(asSent), nil
	}
	inNFC, f := c.composedTest(composed)
	if inNFC != asSent || !exact {
		return ambiguous, f
	}
	return truthOf(asSent), f
}

// evaluate reads every value even when the answer is known, because a later one
// may have the wrong type. The witness is the first value that settled the answer.
func (c *condition) evaluate(call *Input) (holds truth, witness rawjson.Value, f *fault) {
	holds = truthOf(c.over == everyElement)
	f = c.path.visit(call, func(v rawjson.Value) (f *fault) {
		answer := c.ifMissing
		if !v.Missing() {
			answer, f = c.judge(v)
		}
		if c.over == everyElement && answer < holds || c.over == anyElement && answer > holds {
			holds, witness = answer, v
		}
		return f
	})
	return holds, witness, f
}

// outcome is what some conditions come to together, with the first that made it so unless they hold.
type outcome struct {
	truth   truth
	failed  *condition
	witness rawjson.Value
}

func (o outcome) holds() bool { return o.truth == yes }

// weigh reads every condition, for the same reason.
func (cs conditions) weigh(call *Input) (outcome, *fault) {
	o := outcome{truth: yes}
	for _, c := range cs {
		holds, witness, f := c.evaluate(call)
		if f != nil {
			return outcome{failed: c}, f
		}
		if holds < o.truth {
			o = outcome{holds, c, witness}
		}
	}
	return o, nil
}

// evaluate is weigh for conditions that stand alone, where an ambiguous outcome is a fault.
func (cs conditions) evaluate(call *Input) (outcome, *fault) {
	o, f := cs.weigh(call)
	if o.truth == ambiguous {
		f = o.ambiguity()
	}
	return o, f
}

const notComposed = "is not in Unicode's composed form (NFC), and a server may read it as other text than the policy does; " +
	"send it in NFC, with each accented letter as one character"

// ambiguity blames the agent's text, unless it has nothing to mend.
func (o outcome) ambiguity() *fault {
	f := &fault{subject: o.failed.path.text, complaint: notComposed}
	if composed, _ := compose(o.witness); o.failed.path.ofGrant() || bytes.Equal(composed, o.witness) {
		f.complaint = "and the policy write the same text in different Unicode forms; ask the operator to write it in the composed form (NFC)"
	}
	return f
}

// explain says what the failed condition wants, and what it found.
func (o outcome) explain() string {
	c, found := o.failed, ""
	switch kind := o.witness.Kind(); {
	case o.witness.Missing():
		found = ", but it is missing"
	case !c.secret && !c.unquoted && !c.path.ofGrant() && kind != rawjson.List && kind != rawjson.Object:
		found = ", but it is " + show(o.witness, maxQuoted)
	}
	return fmt.Sprintf("%s must %s%s", c.path.text, c.wording(), found)
}

const notShown = "meet a condition that is not shown"

// wording leaves out the operand of a secret condition, which may equal the secret.
func (c *condition) wording() string {
	if c.secret {
		return notShown
	}
	return c.phrase
}

// describe completes "the policy forbids …".
func (cs conditions) describe() string {
	if len(cs) == 0 {
		return "every call to it"
	}
	parts := make([]string, len(cs))
	for i, c := range cs {
		parts[i] = c.path.text + " to " + c.wording()
	}
	return strings.Join(parts, " together with ")
}
