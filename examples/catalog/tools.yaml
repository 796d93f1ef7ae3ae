version: 1
tools:
  overdue_loans:
    description: Lists the books that are still out after their due date, the longest overdue first, with the card that borrowed each.
    mode: read
    databases: [library]
    login: read
    params:
      - name: days
        description: Leaves out loans that are fewer than this many days late. The default is 1.
        minimum: 1

  expire_holds:
    description: Cancels the holds that have waited too long to be collected, and returns them so that the books can be shelved.
    mode: write
    databases: [library]
    login: write
    params:
      - name: hours
        description: How long a hold may wait.
        required: true
        minimum: 24
        maximum: 720
    limits: { write_rows: 20 }
