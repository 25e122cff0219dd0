// Command rule is a plugin such as a user would write. The argument "code" picks its verdict.
package main

import (
	"strings"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
	"github.com/toolgate-mcp/toolgate/sdk/guest/result"
)

var calls int

func init() {
	guest.Register(checkCall)
	result.Register(checkResult)
}

func main() {}

func checkCall(call guest.Call) guest.Verdict {
	if calls++; calls > 1 {
		return guest.Deny("state was carried over from another call")
	}
	code, err := call.Arguments.Get("code").Text()
	switch {
	case err != nil:
		return guest.Deny(err.Error())
	case strings.Contains(code, "sudo"):
		return guest.Deny(call.Grant.Name + " may not use sudo in " + call.Tool + " on " + call.Upstream)
	case strings.HasPrefix(code, "please "):
		return guest.Replace(call.Arguments.With("code", guest.Text(strings.TrimPrefix(code, "please "))))
	case code == "ask":
		return guest.Ask("a person must look at this")
	case strings.HasPrefix(code, "panic"):
		panic("on request" + code[len("panic"):])
	case code == "spin":
		for {
		}
	}
	return guest.Allow()
}

func checkResult(call guest.Call) guest.Verdict {
	text, err := call.Result.JSON()
	switch {
	case err != nil:
		return guest.Deny(err.Error())
	case strings.Contains(text, "PRIVATE KEY"):
		return guest.Deny("the result holds a key")
	case strings.Contains(text, "hunter2"):
		return guest.Replace(guest.Parse(strings.ReplaceAll(text, "hunter2", "[masked]")))
	}
	return guest.Allow()
}
