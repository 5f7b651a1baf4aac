# Model-written cases for choosing settings, each scored as the only turn of a conversation. Never trained on.
customer:
  complaint: |
    @TelcoHelp my data has been crawling all weekend, sort it out
    The blender smells of burning and the lid doesn't fit.
    you people have no idea what you're doing
    I waited in all day and no one came.
    why was i charged a late fee when i paid on time
    Great, the checkout is broken again. Love it.
    My tickets never showed up in my inbox.
    so uh the replacement you sent has the same fault
    Two hours on the tarmac with no water. Shameful.
    the game freezes at the loading screen
    Your colleague hung up on me.
    I've sent five emails and had no reply.
    pizza was burnt and the driver forgot the drinks
    It's a rip-off, frankly.
    cant log in, it just keeps spinning
  escalation: |
    I need to be put through to a manager
    human please
    Is anyone there who isn't a robot? I want to talk to them.
    could you get your superior on the line
    Escalate this.
    speak to advisor
    I'd like to speak with somebody else.
    give me someone who knows what they're doing
  request: |
    Switch me to the annual plan.
    i wanna return these shoes
    Could you email me a copy of the contract?
    I need a new SIM card
  question: |
    @TelcoHelp is roaming included in Spain
    When does the sale end?
    do these run small
    What does the activation fee cover?
  inform: |
    I'm a store manager in Denver.
    I bought it in your Oxford shop.
    all sorted now
    My son usually deals with the bills.
    I think we went there about three years ago, and it was really nice.
  thanks: |
    @TelcoHelp thanks guys 👍
    many thanks
    ta very much
  other: |
    qpwoe zmxn alskd
    Merci de rembourser ma commande rapidement
    Где мой заказ?
    hjkhjkhjk
agent:
  offer: |
    Let me get a manager to ring you back.
    We can credit the difference to your account.
  apology: |
    Sorry about the hassle, Tom. -Ana
  request: |
    Try clearing your browser's cache.
  decline: |
    I'm afraid that isn't possible.
