package main

import "github.com/toolgate-mcp/toolgate/sdk/guest"

func main() { guest.Register(func(guest.Call) guest.Verdict { return guest.Allow() }) }
