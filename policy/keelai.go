package policy

import (
	"errors"
	"fmt"
	"strings"
)

// Keelai is the reserved agent that supervises, and the actor of its calls.
const Keelai = "keelai"

const (
	// ownShare is the part of a keelai session's budget that its own turns may spend. The rest is its fund.
	ownShare = 0.2
	// fundedSessions bounds the sessions whose cost keel cannot see.
	fundedSessions = 20
)

// ErrKeelaiRaises keeps keelai within its fund.
var ErrKeelaiRaises = errors.New("keelai cannot raise a session's limits: leave that to the user")

var errReserved = errors.New("keelai is the reserved supervisor: it cannot be changed, deleted or made a member of a team. Open a session with agent keelai to talk to it")

// Changeable refuses the one item that nobody may put or delete.
func Changeable(ref Ref) error {
	if ref == (Ref{Agents, Keelai}) {
		return errReserved
	}
	return nil
}

// MayStore keeps keelai from deciding where a key goes, since what it reads may direct it.
func MayStore(by Actor, item Item) error {
	if a, _ := item.(Agent); by == Keelai && (a.Key != "" || len(a.Env) > 0 || strings.ContainsAny(a.Endpoint, "=:")) {
		return errors.New("keelai cannot save an agent that has a key, env or an endpoint's URL: use a preset, or leave that to the user")
	}
	return nil
}

// Fund is what a keelai session may give to the sessions that it opens.
// Nothing comes back, since a message can reopen any of them.
type Fund struct {
	USD      float64 `json:"usd"`
	Given    float64 `json:"given,omitempty"`
	Sessions int     `json:"sessions,omitempty"`
}

// SetFundAside splits the budget, so that keelai and all that it opens together stay within it.
func (c *Case) SetFundAside() {
	c.Fund.USD = c.Limits.BudgetUSD * (1 - ownShare)
	c.Limits.BudgetUSD *= ownShare
	c.Limits.Tokens = max(1, int64(float64(c.Limits.Tokens)*ownShare))
}

// Portion is the budget of a session that keelai opens without naming one.
func (f Fund) Portion() float64 { return f.USD / 4 }

// Give takes a new session's budget out of the fund.
func (f *Fund) Give(usd float64) error {
	const rounding = 1e-9
	switch left := max(0, f.USD-f.Given); {
	case f.Sessions >= fundedSessions:
		return fmt.Errorf("you have opened the %d sessions that one keelai session may: ask the user to open more", fundedSessions)
	case usd > left+rounding:
		return fmt.Errorf("a budget of %.4g USD is more than the %.4g USD that you have left to give: pass a smaller budget_usd, or ask the user to open the session", usd, left)
	}
	f.Given, f.Sessions = f.Given+usd, f.Sessions+1
	return nil
}

// Supervises reports whether the case is a talk with keelai.
func (c Case) Supervises() bool { return len(c.Roster) > 0 && c.Roster[0].Handle == Keelai }

// admit keeps keelai out of its own sessions. The goal is an event too, so it opens none either.
func (c Case) admit(by Actor) error {
	if by == Keelai && c.Supervises() {
		return errors.New("keelai cannot open, answer or steer a session that keelai works in: leave that to the user")
	}
	return nil
}
