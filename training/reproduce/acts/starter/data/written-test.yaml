# Model-written test cases, each scored as the only turn of a conversation. Never trained or tuned on.
customer:
  complaint: |
    @QuickShip three weeks and my sofa is STILL sitting in your depot. Absolute shambles
    Your engineer never turned up and I took the whole day off work.
    i got billed 89 dollars for a plan i cancelled in march
    The kettle leaked all over my counter the first time I used it.
    wow, another delayed flight. you really outdo yourselves every time 🙄
    I've explained this to four different people now and nobody writes anything down.
    Why is my broadband down again? That's the third evening in a row
    half of my groceries were missing and the milk was off
    ur app logs me out every 2 mins its so annoying
    I was promised a call back on Monday. It's Friday.
    Honestly the rudest driver I have ever had.
    yeah um so i paid the bill last week and you've cut me off anyway
    Paid extra for next day delivery and it took six days. Not impressed.
    Since the update my battery dies by lunchtime, thanks a lot
    This is the worst customer service I have experienced in my life
    the room was filthy and the air conditioning didnt work
    You took the money out twice and now my account is overdrawn!
    I can't believe you're charging me a fee for your own mistake.
    been on hold 55 mins, does anyone actually work there??
    My parcel was left in the rain and everything inside is ruined https://t.co/x81Kd
    Hi, the headphones I bought last month have stopped charging.
    nothing you suggested has helped and im getting sick of it
    The price went up by 30% and nobody told me.
    I'm really disappointed, I expected better from you.
    no signal in my area since tuesday. what am i even paying for
    You lost my suitcase and now you're telling me to fill in another form?
    The refund you said you'd sent two weeks ago isn't in my account.
    Your website crashes whenever I get to the payment page.
    food arrived cold and an hour late 😡
    uh well the thing is the technician came out and it's actually worse than before
    Never shopping with you again.
    I keep getting marketing texts although I unsubscribed three times
    That is not what I was told when I signed up.
    sent me a size 6, i ordered a 10. how hard is it
    What a waste of my time.
    The train was cancelled with no announcement and no staff anywhere.
    teh screen arived craked
    It's outrageous that a loyal customer pays more than a new one.
    My card got declined at the till although there's money in the account. So embarrassing.
    Good morning. I wish to complain about the way I was spoken to in your Leeds branch.
  escalation: |
    Put me through to whoever is in charge.
    I want a human, not a bot
    is there a supervisor available
    can i pls talk to an actual person
    Get me your manager. Now.
    agent
    I'd like this escalated, please.
    You clearly can't help, so transfer me to somebody who can.
    live agent please
    Could I have a word with your team leader?
    um yeah i think i need to speak with someone higher up
    REPRESENTATIVE
    Please have a manager ring me this afternoon.
    stop sending automated replies and let me chat with a real human being
    Who is your boss? I want to speak to them.
    This is the third time I've called. I want to talk to a supervisor.
    connect me to customer service staff, this bot is useless
    I need somebody with the authority to approve this.
    @AirNorth can a real person look at my case please
    may i speak with the duty manager
    let me talk to ur supervisor
    I want to take this to your complaints department.
    operator please
    Is there anybody more senior I can deal with?
    i wnat to speek to a manager
    No offence, but I'd rather discuss this with your manager.
    How do I get through to a human?
    Can you pass me on to a person please
    I'm not hanging up until I've spoken to management.
    Please raise this with a senior member of staff.
  request: |
    Please cancel my subscription at the end of the month.
    I'd like to change the delivery address on my order
    can you resend the invoice to my work email
    i need to add my daughter to the policy
    I'm the office manager and I need to order more toner.
    Book me on the later flight please
    I ordered the wrong colour by mistake, could you swap it for blue?
    help me reset my pin
  question: |
    Do you deliver to Northern Ireland?
    @QuickShip what time do you close on sundays
    how long does a refund usually take
    Is the premium plan billed monthly or yearly?
    Does the warranty cover water damage?
    Will the person who delivers it carry it upstairs?
    where can i find my account number
    Can I use two discount codes at once?
  inform: |
    My manager approved the purchase yesterday.
    The order number is 55120-884.
    I spoke to an agent last week and she set it up.
    It's an iPhone 13, on the latest version.
    we moved house in june
    I'm away until the 14th.
    It's working again now.
    The parcel turned up this morning.
  thanks: |
    thanks!
    @QuickShip thank you 😊
    Cheers, much appreciated
    thx
    Brilliant service, thank you so much Dana
    ok thank u
  decline: |
    No thanks.
    nah im good
    That's not right.
    I'd rather not.
  accept: |
    Yes please
    yep thats the one
    Sure, go ahead.
  greeting: |
    hiya
    Good evening!
  goodbye: |
    bye for now
    Take care, bye.
  hold: |
    hang on let me find it
  apology: |
    Sorry, my mistake.
  other: |
    sdfkj wpeoir xcmvn
    Wo ist meine Bestellung? Ich warte seit Tagen.
    我的包裹在哪里
    Necesito cambiar la dirección de mi pedido
    ;;;;;
agent:
  offer: |
    I can ask my supervisor to call you tomorrow.
    I'll send a replacement out today at no charge.
    Would you like me to waive the fee?
    I'm going to escalate this to our technical team for you.
  apology: |
    We're so sorry for the poor experience. ^KM
    I apologise for the delay.
    That sounds really frustrating, I'm sorry.
  request: |
    Please restart the router and wait two minutes.
    @sam_k Please send us a DM so we can take a look https://t.co/a8Fj2
  question: |
    What's the postcode on the account?
    Which error message do you see?
  confirm: |
    So that's two tickets for Friday, correct?
    Just to check, you were charged twice on the 3rd?
  inform: |
    The outage in your area was fixed at noon.
    Refunds take three to five working days.
  decline: |
    Unfortunately we can't refund sale items.
  hold: |
    Bear with me while I check that.
  greeting: |
    Hi, you're through to Priya, how can I help?
