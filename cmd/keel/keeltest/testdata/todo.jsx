import { useState } from 'react'

export default function App() {
  const [todos, setTodos] = useState([{ text: 'Water the plants', done: true }])
  const [draft, setDraft] = useState('')
  const add = event => {
    event.preventDefault()
    setTodos([...todos, { text: draft, done: false }])
    setDraft('')
  }
  return (
    <main style={{ maxWidth: 480, margin: '80px auto', padding: 32, background: 'white', borderRadius: 12 }}>
      <h1 style={{ marginTop: 0 }}>Things to do</h1>
      <form onSubmit={add} style={{ display: 'flex', gap: 8 }}>
        <input aria-label="New todo" value={draft} onChange={e => setDraft(e.target.value)} style={{ flex: 1, padding: 8 }} />
        <button style={{ background: '#2563eb', color: 'white', border: 0, padding: '8px 24px' }}>Add</button>
      </form>
      {todos.map((todo, i) => (
        <label key={i} style={{ display: 'block', marginTop: 12 }}>
          <input type="checkbox" checked={todo.done} onChange={() => setTodos(todos.with(i, { ...todo, done: !todo.done }))} /> {todo.text}
        </label>
      ))}
      <p>{todos.filter(todo => !todo.done).length} left</p>
    </main>
  )
}
