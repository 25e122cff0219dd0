package main

import (
	"github.com/toolgate-mcp/toolgate/sdk/guest"
	_ "github.com/toolgate-mcp/toolgate/sdk/guest/result"
)

func init() { guest.Register(func(guest.Call) guest.Verdict { return guest.Allow() }) }
func main() {}
