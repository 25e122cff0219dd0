package main

import (
	"strings"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func init() { guest.Register(check) }
func main() {}

func check(call guest.Call) guest.Verdict {
	image, err := call.Arguments.Get("image").Text()
	if err != nil {
		return guest.Deny(err.Error())
	}
	if !strings.HasPrefix(image, "python:") {
		return guest.Deny("Use a python image, such as python:3.13.")
	}
	return guest.Allow()
}
