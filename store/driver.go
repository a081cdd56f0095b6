package store

import (
	"context"
	"database/sql"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
)

// wakeful is River's SQLite driver, woken by the bell. Alone, it looks for new jobs every 50 ms.
type wakeful struct {
	*riversqlite.Driver
	bell *bell
}

func (s *Store) driver() riverdriver.Driver[*sql.Tx] {
	return wakeful{riversqlite.New(s.writer.DB), s.bell}
}

func (d wakeful) GetListener(params *riverdriver.GetListenenerParams) riverdriver.Listener {
	return wakefulListener{d.Driver.GetListener(params), d.bell}
}

type wakefulListener struct {
	riverdriver.Listener
	bell *bell
}

// WaitForNotification starts the wait afresh at each ring, which makes it look at once.
func (l wakefulListener) WaitForNotification(ctx context.Context) (*riverdriver.Notification, error) {
	for {
		rung := l.bell.next()
		wait, cancel := context.WithCancel(ctx)
		go func() {
			select {
			case <-rung:
				cancel()
			case <-wait.Done():
			}
		}()
		notification, err := l.Listener.WaitForNotification(wait)
		woken := wait.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !woken {
			return notification, err
		}
	}
}
