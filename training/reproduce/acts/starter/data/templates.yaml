# Model-written training examples, one per line. {a|b} is a random choice, and $name is a random choice from a slot.
slots:
  item: order|package|parcel|delivery|shipment|item|phone|laptop|tablet|TV|router|modem|charger|jacket|dress|shoes|mattress|fridge|washing machine|printer|watch|camera|console|controller|card|new card|book|gift|desk|chair|bike|vacuum|speaker|replacement|box|furniture|oven|prescription|flowers|toy|earbuds
  service: internet|wifi|broadband|service|app|website|site|signal|network|connection|cable|stream|email|online banking|power|heating|hot water|phone line|account|portal|server|software|checkout|login page|voicemail|mobile data|player|TV box|system|update|playlist|keyboard|bluetooth|tracking link
  trip: flight|train|bus|ride|cab|connection|booking|reservation|appointment|installation|delivery slot|order|pickup|ferry
  staff: driver|agent|rep|technician|engineer|courier|cashier|staff|crew|colleague|employee|manager|store manager|gate agent|flight attendant|support team|advisor|receptionist|installer|waiter|delivery guy|conductor|supervisor|call center
  boss: manager|manager|supervisor|supervisor|team lead|boss|superior|senior agent|shift supervisor|store manager|floor manager|senior advisor|line manager|director|case manager|senior representative|department head
  human: human|real person|live person|person|live agent|human agent|representative|real human|human being|operator|customer service rep|agent|live rep|advisor|member of staff|real agent|support agent|actual human|customer care executive|associate
  talk: speak to|speak with|talk to|talk with|chat with|chat to|be transferred to|be connected to|get through to|deal with|be put through to|have a word with|discuss this with|hear from
  want: I want to|I need to|I'd like to|I would like to|I wanna|I just want to|I really need to|I have to|I'm going to need to|I wish to|I was hoping to|need to|want to|I'm looking to
  can_i: can I|could I|may I|can I please|could I please|is it possible to|is there any way I can|would it be possible to|let me|can I just|please let me
  can_you: can you|could you|would you|can you please|could you please|will you|please|can u|pls|I need you to|I'd like you to|would you be able to|kindly|can someone|I want you to
  duration: "{2|3|4|5|6|10|two|three|four|five|several|over 2|almost three} {days|weeks|hours|months}|{20|30|40|45|90|twenty|forty} {minutes|mins}|a week|a month|an hour|over an hour|ages|half an hour|a fortnight"
  day: Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday|yesterday|last week|this morning|last night|last month|the 5th|the weekend|January|April|October|noon|Christmas
  money: "{$|£|€}{5|12|20|35|49.99|60|100|250|400}|{ten|twenty|fifty|a hundred|35|80|200} {dollars|pounds|euros|bucks|quid}"
  bad: ridiculous|unacceptable|a joke|terrible|awful|horrible|appalling|disgusting|pathetic|a disgrace|useless|absurd|insane|outrageous|a nightmare|a scam|a mess|so frustrating|infuriating|really annoying|disappointing|rubbish|garbage|trash|crap|bullshit|poor|shocking|unprofessional|not good enough|not okay|unfair|atrocious|dreadful|abysmal|daylight robbery|beyond a joke|laughable|stupid|theft|a disaster|lousy|unbelievable|shameful|a rip off|misleading|false advertising
  worst: worst|terrible|awful|horrible|poor|shocking|appalling|pathetic|useless|lousy|shitty|crappy|disgraceful|bad|dreadful|rubbish|horrendous|ridiculous|shoddy|zero|incompetent
  angry: angry|furious|upset|annoyed|frustrated|disappointed|unhappy|fed up|livid|pissed|pissed off|disgusted|dissatisfied|mad|irritated|fuming|appalled|let down|not happy|not satisfied|unimpressed|outraged|gutted
  broken: broken|damaged|cracked|faulty|defective|scratched|dented|torn|smashed|leaking|stained|crushed|soaked|in pieces|missing parts|opened|used|dead|bent|ripped|expired|moldy|dirty|melted
  fails: isn't working|is not working|doesn't work|won't work|stopped working|keeps crashing|keeps freezing|is down|keeps dropping|keeps cutting out|won't load|is so slow|keeps buffering|has been out|went down|keeps disconnecting|is broken|won't open|keeps timing out|is acting up|keeps glitching|won't connect|gives me an error|crashed|is lagging|won't sync|is stuck|keeps restarting|is unusable|ain't working
  fee: late fee|cancellation fee|service charge|overdraft fee|extra charge|roaming charge|baggage fee|delivery fee|hidden fee|admin fee|restocking fee|surcharge|penalty|subscription|renewal
  name: Sam|Maria|John|Priya|Alex|Chen|Fatima|Tom|Lucy|Omar|Kate|Diego|Anna|Mike|Jess|Raj|Emily|Dave
  detail: order number|account number|email address|full name|postcode|zip code|phone number|booking reference|tracking number|date of birth|serial number|billing address|username|confirmation code|flight number|model number
  task: cancel my {order|subscription|account|booking|plan|membership|contract}|change my {address|password|plan|seat|flight|email|phone number|payment method|delivery date}|{return|exchange|replace|track|reorder} {my|this|the} $item|{upgrade|downgrade|renew|pause|freeze|reactivate} my {plan|account|subscription|membership}|{book|reschedule|move|confirm} {a|my|the} $trip|{update|correct|remove|delete} my {details|card|profile|data|address}|{reset|unlock} my {password|account|pin}|add {a line|a bag|my wife|a driver|insurance} to my {account|booking|policy}|set up {autopay|a direct debit|a payment plan|an account}|pay my bill|check my {balance|order status|usage}|transfer my number
  feature: free shipping|roaming|wifi|a student discount|gift wrapping|a warranty|parking|next day delivery|a family plan|a trial|cash on delivery|a vegan option|an Android app|dark mode|4K|a bigger size|price matching|a loyalty program
  subject: the weather|the schools|taxes|the government|my job|the kids|the news|that movie|the economy|baseball|our garden|the neighborhood|camping|cooking|the traffic|music|college|recycling|crime|health care|old cars|television|exercise|the jury system|books|fishing|day care|politics
  relative: my husband|my wife|my mother|my dad|my sister|my son|our daughter|a friend of mine|my neighbor|my boss|my manager|my brother|my supervisor|this guy at work|my parents|the kids|my roommate
  location: Texas|Dallas|California|the city|the country|Ohio|Boston|London|the mountains|a small town|Florida|Europe|the suburbs|Chicago|the coast
  hedge: "|||well, |uh, |and, uh, |you know, |I mean, |but |and |so |um, |and, you know, |but, uh, |because |well, actually, |and then |oh, |see, "
customer:
  complaint: |
    This is {absolutely |just |really |completely |totally |getting |}$bad{.|!|!!|}
    {That's|That is|It's|Your service is|Your company is|The whole thing is|You guys are|Your policy is|Your customer service is} {just |honestly |frankly |}$bad{.|!}
    {Absolutely|Totally|Just|Simply|Utterly} $bad.
    {I'm|I am|We are|Im} {so |very |really |extremely |beyond |pretty |a bit |}$angry{| right now| with you| about this| with your service| with this company| with the $item| with how this was handled}.
    {So|Very|Really|Extremely} $angry {with|about} {my $item|your $service|the service today|your $staff}.
    $worst {customer service|service|experience|company|airline|support|app|quality|communication|bank|provider}{| ever| as usual| today| I've ever had| from you again}{.|!|}
    {What|Such} {a joke|a mess|a nightmare|a scam|a waste of money|a waste of time|a shambles|a letdown|a con|terrible service}{.|!}
    {My|The|Our} $service $fails{| again| since $day| for $duration| and I work from home| every night| all the time}{.|!|}
    {Your|ur|This} {stupid |damn |new |}$service $fails{| again| constantly| as always}{.|!|}
    {Why|How come} {is|was} {my|your|the} $service {always |still |}{down|so slow|not working|broken|so bad|off}{| again}?
    {My|The} $item {arrived|came|was delivered|turned up|showed up|was} $broken{| again| out of the box| and I need it for $day}.
    {I received|You sent me|I got|You delivered|I was sent} {a $broken $item|the wrong $item|the wrong size|the wrong color|someone else's $item|an empty box|only half of my order|something completely different}.
    {My|The} $item {still hasn't arrived|never arrived|never came|hasn't shown up|is $duration late|is late|is still not here|was lost|has gone missing|hasn't even shipped|was never delivered|is nowhere to be seen|has been stuck in transit for $duration}.
    {Tracking|Your app|The email|It} says {delivered|it was delivered|I wasn't home} but {I have nothing|nothing came|it's not here|I was in all day|nobody knocked}.
    {I ordered|I bought|I paid for} {a|my|the} $item $duration ago and {still nothing|it's still not here|it already broke|it has stopped working|haven't heard a thing|it's falling apart|no sign of it}.
    {The|My} $item {broke|died|stopped working|fell apart|quit|overheated|started smoking|stopped charging|won't turn on|won't switch on|makes a horrible noise|doesn't work}{| after $duration| on the first day| already| again}.
    {Where the hell|Where on earth|Where tf|So where} is my {$item|refund|money|luggage|driver|food}{?|??|?!}
    {I've been|I have been|Been|I was} {waiting|on hold|stuck|in the queue|trying to get through|sitting here|without $service|chasing this} for $duration{| now| and nothing| and counting| and then got cut off}{.|!|}
    $duration {on hold|waiting|late|without $service|in line|and no reply|and still no refund|and no update}{.|!|. Seriously?}
    {You|You guys|You people|They|Your company} {charged|billed|debited} me {twice|double|$money too much|$money for nothing|for something I never ordered|again after I cancelled|without my permission|the wrong amount|a $fee for no reason}.
    {I was|I've been|I got|I'm being|I keep getting} {overcharged|charged twice|double billed|charged a $fee I never agreed to|billed for a service I don't have|ripped off|scammed|lied to|misled|ignored|passed around|cut off|disconnected|fobbed off|given the runaround}{| again| by you}.
    Why {was I charged|am I paying|did you take|is there} {$money|a $fee} {when I|if I|although I} {cancelled|already paid|never used it|was told it was free}?
    My {bill|premium|rate|price|payment} {went up|doubled|jumped|has gone up|increased}{| by $money} {again|without any notice|for no reason|and no one can tell me why}.
    {I|I've} {cancelled|returned it|sent it back|paid|closed the account} $duration ago {and|but} {you're still charging me|I still have no refund|I'm still getting bills|haven't got my money back|it still shows as unpaid}.
    {Still|I'm still} {waiting for|waiting on|without|haven't received|no sign of} {my refund|a reply|my $item|a call back|an answer|my money|my bags}{| after $duration}.
    {Your|The} $staff {was|is|has been} {so |very |incredibly |extremely |}{rude|unhelpful|useless|clueless|aggressive|dismissive|late|disrespectful|incompetent|condescending|nasty}{| to me| to my mother| today}.
    {Your|The} $staff {never showed up|didn't come|didn't show|hung up on me|lied to me|yelled at me|refused to help|threw it over the fence|left it outside|walked away|laughed at me|took the wrong route|left a mess|never called back|ignored us|damaged my wall}.
    {My|Our|The} $trip {was|got|has been|is} {cancelled|delayed|delayed $duration|overbooked|changed|late} {again|with no warning|and nobody told us|and no explanation|for the second time|and I missed my meeting|and now we're stranded}.
    {You|You've|They} {lost|damaged|broke|ruined|destroyed|messed up|screwed up|cancelled} my {luggage|bag|order|booking|$item|holiday|reservation|weekend|account|claim}{| again}{.|!}
    {This is|That's|It's} the {second|third|fourth|fifth|3rd|2nd|4th} time {this has happened|I've called|I've had to contact you|this week|this month|you got it wrong|I'm asking|it's gone down|I've reported it}.
    {I've|I have} {called|emailed|asked|written|complained|tried|messaged you|explained this|told you} {three times|twice|so many times|5 times|over and over|every day} and {nothing has been done|nobody helps|no one replies|it's still not fixed|I get nowhere|keep getting different answers}.
    {Nobody|No one|No-one} {answers the phone|has got back to me|ever replies|seems to care|can give me an answer|told me about this|bothered to call|is helping me|came|takes responsibility}.
    {I was told|You said|You promised|They told me|I was promised|The ad said} {it would be fixed by $day|it would arrive $day|I'd get a refund|someone would call|it was free|there'd be no fee} {but|and} {nothing happened|that was a lie|here we are|it wasn't|I'm still waiting}.
    {I will never|I'll never|Never going to|I won't ever|Last time I} {use you|order from you|fly with you|shop here|recommend you|buy from you|bank with you}{| again}{.|!}
    {You've lost a customer|I'm taking my business elsewhere|I'm switching providers|I'm done with you|I've had enough|I'm sick of this|I'm tired of your excuses|Never again|Shame on you|Do better|Get your act together|Sort it out|Fix your $service|Not impressed|Not cool}{.|!}
    {I'm going to|I will|I'll} {report you|leave a bad review|contact my lawyer|sue you|go to the ombudsman|dispute this with my bank|tell everyone to avoid you}{| if this isn't fixed}.
    {Thanks|Thank you|Cheers} {for nothing|for ruining my {day|trip|weekend|birthday}|for losing my $item|for wasting my time|for leaving us stranded|for the $broken $item|for ignoring me}{.|!}
    {Oh great|Brilliant|Wonderful|Nice|Just perfect|Love it|Fantastic|Well done|Great job}, {another delay|the $service is down again|another $fee|cancelled again|wrong $item again|no $service again}.
    {Gotta love|Love|Nothing like|Always fun} {paying for $service that doesn't work|waiting $duration for a $trip|being ignored|sitting on hold for $duration|getting a $broken $item}.
    {Are you kidding me|Are you serious|You have got to be kidding|You must be joking|What the hell|wtf|What is wrong with you people|Is this a joke|How is this acceptable|How hard can it be|Do you even care|Is this how you treat your customers|What kind of service is this|Why is this so difficult|Why do I even bother}{?|?!|??}
    {You're not|You are not|This isn't|That's not} {helping|listening|helpful|answering my question|good enough|what I paid for|what I ordered|fair|acceptable}{| at all}.
    {You guys|You|This|Your $service|This company|Your support|This bot} {suck|sucks|stinks|is the worst|is a joke|is hopeless|should be ashamed}{.|!|}
    {I hate|I can't stand|Really hate|Sick of|So tired of|Fed up with} {your $service|the new update|these fees|this company|being ignored|the constant outages|these delays|all the ads|your spam}.
    {I can't|I cannot|I still can't|Can't|I'm unable to} {log in|sign in|check in|check out|connect|make calls|stream anything|place an order|send messages|get through|download anything}{, it keeps giving an error| since the update|, your $service $fails| no matter what I try| and it's been $duration}.
    {I keep getting|It keeps showing|All I get is|It just gives me} {an error|error 500|an error message|a blank screen|a spinning wheel|kicked out|logged out|spam calls from you|the same useless answer}.
    {Ever since|Since|After} {the update|the last update|I upgraded|your $staff came|I switched to you}, {my $item|the $service|my battery|everything} {$fails|drains so fast|is worse|is a mess}.
    {I tried that|Did that|Already did that|Tried everything|I restarted it|I reinstalled it} {and it still doesn't work|and nothing changed|, same problem|, no luck|and it made it worse|, still broken}.
    {The|My|Our} {food|pizza|meal|burger|coffee|chicken|salad|bread|fruit} was {cold|raw|stale|burnt|soggy|inedible|rotten|disgusting|wrong|missing|full of hair|past its date}.
    {The|Our|My} {room|seat|car|carriage|store|bathroom|cabin|table} {was|is} {filthy|dirty|freezing|boiling|broken|overcrowded|a mess|disgusting|not what we booked|smelly}.
    {No|Zero|Still no} {$service|signal|heating|response|apology|explanation|help|staff|updates|refund} {for $duration|since $day|at all|whatsoever|again}.
    {I pay|I'm paying|We pay|I paid} {$money|good money|so much|extra|a fortune} {a month |}{for this|and it never works|for $service that $fails|and get nothing|and this is what I get}.
    {I've been a|I have been a|As a} {loyal |}customer for {ten|5|many|20} years and {this is how you treat me|I've never been treated so badly|you don't care|I get nothing}.
    {I want to|I'd like to|I need to|I wish to|I'm calling to} {make a complaint|complain|file a complaint|raise a complaint|lodge a formal complaint}{| about your $staff| about my bill| about the $service}.
    {Your|These|The} {prices|fees|charges|rates|wait times|delivery times} are {way too high|$bad|extortionate|out of control}.
    {You|You've} {locked|blocked|suspended|closed|frozen|deleted} my {account|card|line|profile} {for no reason|without telling me|again|and won't say why}.
    There's {a charge|a $fee|a payment|$money} on my {bill|statement|account|card} that {I didn't make|I never authorized|shouldn't be there|is wrong}.
    {The quality is|It looks|It's} {really poor|cheap and nasty|nothing like the picture|not as described|much worse than before}.
    Why {can't you|won't you|does nobody|can't anyone|haven't you} {just |}{fix this|help me|answer|refund me|get it right|reply to my emails}?
    {How many times|How much longer} do I have to {ask|call|wait|explain this|put up with this}?
    I {shouldn't have to|should not have to|refuse to} {pay for this|chase you|wait this long|pay for your error|call every week}.
    My {promo code|voucher|gift card|payment|discount|ticket|card} {was rejected|isn't being accepted|didn't apply|keeps failing|doesn't work|got declined}{| again| for no reason}.
    {All my|My} {photos|points|miles|files|messages|credits|songs|contacts} {have disappeared|are gone|were wiped|vanished|are missing}.
  escalation: |
    $want $talk {a|your|the} $boss{| please| now| right now| immediately| about this| today}.
    $can_i $talk {a|your|the} $boss{| please| about this| instead}?
    $want $talk a $human{| please| now| right away|, not a machine|, not a robot}.
    $can_i $talk a $human{| please| instead}?
    {$want|$can_i} $talk {someone|somebody} {else|in charge|higher up|senior|more senior|above you|in management|real|who can actually help|with more authority|who can make a decision|competent|who understands|in person|on the phone|from corporate|at head office}.
    $can_you {transfer|connect|put|pass|switch|forward|direct|send|hand} me {to|through to|over to|with} {a $boss|your $boss|a $human|someone else|someone who can help|somebody in charge|the complaints team|management|the escalations team}.
    {Transfer me to|Connect me to|Connect me with|Put me through to|Get me|Give me|Just get me|Find me|Pass me to} {a $boss|your $boss|a $human|the $boss|someone in charge|someone who can fix this}{| now| please}{.|!}
    {I want|I need|I demand|I'd like|I would prefer|Need|I'm asking for|I asked for} {a $boss|your $boss|a $human}{| now| please| on the phone| to call me| to look at this| to review my case}.
    {$human|$boss}{| please| pls| now}{|.|!|!!!}
    {talk to|speak to|speak with|chat with|transfer to|connect to|call} {a |}{$human|$boss|someone}
    Is there {a $boss|a $human|someone else|anyone higher up|somebody senior} {I can talk to|I could speak with|available|there|around|on duty|who can help me}?
    Is {your|the|a} $boss {there|available|around|in}?
    $can_you {escalate|escalate this|escalate my case|escalate the ticket|escalate this issue|take this higher|take this up with your $boss|refer this to a $boss|raise this to management|bump this up to the next level}{| please| immediately}.
    {I want|I need|I'd like|I expect} {this|my case|my complaint|the matter|this ticket} {to be |}{escalated|looked at by a $boss|passed to management|reviewed by someone senior}.
    This {needs to be|has to be|should be|must be} {escalated|handled by a $boss}.
    $can_you {have|get|ask} {a $boss|your $boss|a $human|someone senior} {to |}{call me|contact me|phone me back|email me|get in touch|join this chat|take over}.
    {Put|Get} {your $boss|a $boss|a $human} on the {phone|line|chat}.
    How {do|can} I {reach|get|contact|get hold of|$talk} {a $human|a $boss|your $boss|someone in charge}?
    {I don't want to talk to|I'm done talking to|Enough with|No more|I'm tired of} {a bot|a machine|this robot|the chatbot|automated messages|a computer}{, get me a $human|. I want a $human|, $human please}.
    {Who's|Who is} {in charge|your $boss|above you}? {Put them on|I want to talk to them|Get them for me}.
    If you can't {help|do it|fix this|refund me}, {get me|find|transfer me to|I want} {someone who can|your $boss|a $boss}.
    {I'm not leaving|I won't hang up|I'll wait|I'll stay on the line} until I {get|$talk} a {$boss|$human}.
    {I think|Maybe|Perhaps} {I should|I'd better|it's time I|it's best if I} $talk {your $boss|a $boss|a $human}.
    I'd {rather|prefer to} $talk {a $human|a $boss|someone else}.
    {Give me|I want|What is} {the name and number of|a direct line to|the contact for} your $boss.
  request: |
    $want $task{| please| today| as soon as possible| before $day}.
    $can_you {help me |}$task{| for me| please}{?|.}
    $can_i $task{| please}?
    {I'm calling to|I'm writing to|Just trying to|I need help to|Help me} $task.
    $can_you {send|email|text|resend|mail} me {a copy of my bill|the receipt|a return label|a new card|the link|a confirmation|the invoice|a quote}{?|.}
    {I want|I'd like|I need|I'll take|Give me} {a refund|a replacement|my money back|a new $item|a window seat|an extension|a copy of the statement|the cheaper plan|two tickets}{| please}.
    I {accidentally|mistakenly} {ordered two|picked the wrong size|entered my old address|booked the wrong day}, $can_you {fix it|change it|cancel one}?
    {I forgot my password|I lost my card|We're moving next month|I changed my mind|I got a new phone}{,|, so|.} $want $task.
    {My $boss asked me to|I'm the account manager and I need to|The agent I spoke to said to call and} $task.
    $can_you {add|bring back|consider adding|offer} $feature{?|.}
    $can_you {check|look into|take a look at} {this|my order|my account|my DM|the status of my claim}{?|.}
    {Go on|Please continue|Tell me more|Say that again|Keep going|Don't forget|Let me know|Try it}.
    {Cancel it|Refund it|Send it again|Keep it as it is|Use the card on file|Leave it with a neighbor|Remove that|Call me tomorrow}{| please}.
  question: |
    {Do you|Do you guys|Does the basic plan|Will you|Does it} {have|offer|include|come with|support} $feature?
    {Is there|Is} $feature{| available| included| an option}{| in $location}?
    {How do I|How can I|Where do I|Where can I|What's the best way to|What do I need to} $task?
    How {much|long} {does it|will it|would it} {cost|take} to $task?
    {When will|When does|What time will|What day will} {my|the} {$item|$trip|refund|$staff} {arrive|get here|come|be ready}?
    {When will|Any idea when|Do you know when} {the $item|it|this} {will be |be |is }{back in stock|released|available in $location|on sale}?
    {What is|What's|Can you tell me|I'd like to know|I was wondering about|Could you explain} {your return policy|the $fee|the baggage allowance|my balance|the difference between the plans|the status of my $item|your opening hours|the interest rate}?
    {I would like to know|I want to know|I was wondering|I'm curious|I was hoping you could tell me|I need to know|Just wondering} {if you have $feature|how much it costs|when the $item will ship|whether I can $task|what the $fee is for|how long it takes|where the nearest store is}.
    {Any update on|Any news on|Any word on|What about} {my $item|the refund|my claim|$feature}?
    {What happens if|What if|Is there a fee if|Am I covered if} {I cancel early|it arrives damaged|I miss a payment|the $trip is delayed|it breaks|I'm not home|it doesn't fit}?
    {Does|Will|Can} {a person|someone|the $staff} {need to sign for it|call before coming|install it|bring it inside|meet me there}?
    {Am I allowed to|Is it ok to|Do I have to|Should I} {bring a pet|pay in cash|print the ticket|keep the box|use it abroad|wait until $day}?
    {What do you mean|Sorry, what|Pardon|Come again|Huh|What was that|Can you repeat that|How so|Why is that|Which one|How come|Like what}?
    $hedge{do you|did you|have you ever|would you|are you going to} {like|follow|think much about|get into|worry about|keep up with} $subject{| at all| much| down there}?
    $hedge{what do you think about|how do you feel about|what's your opinion on|how about|what about|what got you interested in} $subject?
    $hedge{where do you live|how old are your kids|what kind of work do you do|how long have you been there|what kind of car do you have|are you in $location|is that near $location|do you have any pets|what part of $location are you from|have you seen it|who was in that|was it expensive|what did you do|how did that go|how about you|what about yourself|do they still do that}?
  inform: |
    {My|The} $detail is {48213|AB-77120|555 0142|on the receipt|the same as before|in the email|jo@example.com}.
    {I bought|I ordered|I got|We purchased} {it|the $item} {on $day|online|in the store|$duration ago|as a gift|in $location}.
    {It's|The $service is|Everything is|It seems to be} {working|fine|back|fixed|back to normal|sorted|okay} {now|again|today}.
    {My|The} {$item|refund|$staff} {arrived|came|showed up|got here} {today|this morning|on time|early|just now|after all}.
    I {spoke to|talked to|heard from|already emailed} {a $boss|an agent|a representative|someone|your $staff} {on $day|earlier|about it}{| and they set it up| and she was lovely| and he gave me a code}.
    {I'm|I am|I work as|My wife is} {a|the} {$boss|account holder|property manager|travel agent|human resources officer|machine operator|sales representative}{| here| at a small firm| in $location}.
    {My $boss|The $staff|$relative} {said it was fine|will be there|signed for it|gave me this number|has the receipt|is paying for it}.
    {I'm using|I have|It's|I'm on} {an iPhone|Android|Windows 11|Chrome|the latest version|the basic plan|a Samsung|the blue one|a Mac}.
    {I'll be|I'm|We're|We will be} {home|away|at work|traveling|available} {on $day|after five|all day|next week|until $day}.
    {Just sent|I've sent|Sent you|I sent} {a DM|the details|an email|the photo|a message}.
    {I love|Really enjoying|Loving|So happy with|Big fan of} {my new $item|the new $service|your store|the service}{.|!}
    {Yes|Yeah|Sure|Yes, sir}, {it's|my name is|that would be|I have it, it's} {$name Smith|4 5 5 1|$money|$day|in $location|the blue one|$name at example dot com}.
    {I have no complaints|No problems so far|It was my own fault|I'm not upset, just curious|Nothing is wrong with it|It's not urgent|I haven't tried yet|I'm not sure|I don't know|I don't remember}.
    $hedge{I think|I guess|I feel like|I don't think|it seems like|I suppose|I believe|I'm not sure} $subject {is|has gotten|can be|would be} {a big problem|pretty good|a lot better|really important|kind of a mess|different now|worth it|going to change|terrible|interesting}{.|,}
    $hedge$relative {lives in|used to work in|just moved to|grew up in|went to school in|wants to go to|was down in|came back from} $location{| a couple of years ago| last summer| for a while}{.|,}
    $hedge{we|I|they} {don't|didn't|never|used to|always|really|hardly ever|try to|like to|tend to} {watch|talk about|think about|pay attention to|spend money on|care about|read about} $subject{| anymore| very much| on the weekends| or anything like that}{.|,}
    $hedge{I've|we've|they've} {been|lived|worked|had a house} in $location for {about five years|a long time|most of my life|$duration}{.|,}
    $hedge{you|people|they} {have to|need to|just can't|can|should|ought to|don't want to|never} {be careful|make a living|do something about it|get a good education|take responsibility|find the time|know what's going to happen|pay for it somehow}{| these days| nowadays| when you have kids}{.|,}
    $hedge{that's what|that's why|that's how|that's where|that's when|which is why} {we did|I like it|they do it here|I was thinking|it all started|we moved|I quit|the money goes}{.|,}
    $hedge{what I do is|what happened was|what they did was|when I was growing up|where we live|how it works is|when we got there} {we just|they|I|you} {put it all in one pile|had a big yard|paid it off|went out to eat|stayed home|take turns}{.|,}
    $hedge{it was|it's|that was|they were|he was|she's|it gets} {really|kind of|pretty|just|not very|a little|so} {nice|hot|fun|expensive|hard|funny|strange|sad|big|scary|different|old|cheap|good}{.|,}
    $hedge{I|we} {have|had|don't have|got|would love to have|want to get|need} {two kids|a dog|a little garden|a van|a cat|a computer|more time|a boat|a bigger house|one of those}{| now| at home| someday}{.|,}
    $hedge{I'd like to|I want to|we're going to|I'll probably|I need to|I would|we'll} {go back to school|travel more|see that movie|retire there|lose some weight|learn to sew|get out more|try that} {someday|one of these days|next year|when the kids are older|if I had the time}{.|,}
    $hedge{he said|she asked me|I told them|they kept saying|I thought|I wondered} {it was too late|why we did it|not to worry|how much it cost|thank you and left|no|it would be okay}{.|,}
  thanks: |
    {Thanks|Thank you|Thanks so much|Thank you very much|Many thanks|Thanks a lot|Thanks a million|thx|ty|tysm|thank u|thanx|Cheers|Ta|Thankyou|Thanks again|tks}{| $name| guys| team| mate| folks}{|.|!|!!}
    {Thanks|Thank you|Cheers} for {your help|the quick reply|the update|getting back to me|sorting it out|the info|letting me know|checking|the great service|fixing it|your time|the response|looking into it}{.|!}
    {Ok|Okay|Great|Perfect|Awesome|Brilliant|Got it|Cool|Lovely|Will do|Ah ok|Sorted|Done|Good to know}{,|!|} {thanks|thank you|thx|cheers}{|.|!}
    {Much appreciated|I appreciate it|Appreciate the help|You're a star|You've been a great help|You're the best|That's very kind of you|You guys rock|I'm so grateful|You're a lifesaver}{.|!}
    {Shout out|Big thanks|Kudos|Huge thank you} to {$name|your $staff|the team} for {the amazing service|being so helpful|going above and beyond}!
  accept: |
    {Yes|Yeah|Yep|Yup|Yes please|Yes it is|Yes I did|Yes I have|Sure|Of course|Absolutely|Definitely|Correct|That's right|Exactly|Yes, that's it|ya|yea|Certainly|Please do|That works|That would be great|Fine by me|Sounds good|Go ahead|Deal}{.|!|}
    {Oh, |Yeah, |Well, |}{that's true|that's right|I agree|I think so too|you're right|exactly|absolutely|I know|me too|that's for sure|no kidding|definitely|I do too|it sure is|I agree with you|true|it is|I bet}.
    $hedge{I agree|I totally agree|I'd have to agree|I'm with you}{| with that| with you there| on that one| completely}{.|,}
    {That sounds good to me|I would like that|I'd appreciate that|Let's do that|That's fine|That'll do|Okay, I'll take it|Works for me}.
  decline: |
    {No|Nope|Nah|No thanks|No thank you|Not really|Not yet|No I haven't|No it isn't|No, I don't|Not at all|Not right now|I don't think so|Never mind|No way|Huh-uh|Uh, no|Well, no|Oh, no, I didn't|No, never|Absolutely not|Probably not}{.|,|}
    {No, that's wrong|That's not correct|I disagree|I don't agree|That's not what I meant|That's not it|I'm not interested|I'll pass|I don't want that|That won't work for me|I'd prefer not to|No, the other one|That isn't true|Don't do that}.
  acknowledge: |
    {Ok|Okay|k|kk|Alright|I see|Got it|Right|Uh-huh|Mhm|Mm-hmm|Um-hum|Oh|Oh, okay|Oh, I see|Ah|Huh|Hm|Noted|Understood|Makes sense|Fair enough|Cool|Great|Gotcha|Oh, yeah|Oh, uh-huh|All right|Wow|👍|👌}{.|,|}
  greeting: |
    {Hi|Hello|Hey|Hi there|Hey there|Good morning|Good afternoon|Good evening|Morning|Howdy|Heya|Hello again|Greetings|Yo|hii|👋}{| $name| team| guys| folks}{|.|!|,}
    {Hi|Hello|Hey}, {how are you|how's it going|hope you're well|anyone there}?
  goodbye: |
    {Bye|Goodbye|Bye bye|See you|See ya|Take care|Have a good one|Good night|Talk soon|Have a nice weekend|Catch you later|cya|Nice talking to you|Gotta go, bye}{|.|!}
  apology: |
    {Sorry|I'm sorry|My bad|Oops, sorry|Apologies|My apologies|Excuse me|So sorry|I apologize}{| about that| for the late reply| for the confusion| for being rude| to bother you| for the typo| I snapped at you}.
  hold: |
    {Hold on|Hang on|One sec|One moment|Just a minute|Give me a second|Wait a moment|brb|Just a sec|Bear with me}{|, let me check|, I'll get it|, let me look for it|, I'm finding my card| please}.
  other: |
    {hola|buenos días|buenas tardes|por favor|oiga}, {quiero cancelar mi cuenta|no me ha llegado el paquete|cuánto cuesta el envío|tengo un problema con la factura|puede ayudarme con esto|el servicio no funciona desde ayer}
    {no puedo entrar en la aplicación|dónde está mi dinero|me cobraron dos veces este mes|muchas gracias por su ayuda|quisiera hablar con una persona|ya les mandé los datos que me pidieron}{.|?}
    {bonjour|bonsoir|s'il vous plaît|alors}, {je voudrais annuler mon abonnement|mon colis n'est pas arrivé|quel est le prix de la livraison|j'ai un problème avec ma facture|pouvez-vous m'aider|il y a une erreur sur le site}
    {je ne peux pas me connecter|où est mon remboursement|c'est la deuxième fois que ça arrive|merci beaucoup pour votre aide|nous avons besoin d'une réponse|est-ce que vous êtes ouverts le dimanche}{.|?}
    {guten Tag|hallo|entschuldigung|bitte}, {ich möchte meinen Vertrag kündigen|das Paket ist nicht angekommen|wie viel kostet der Versand|können Sie mir helfen|die Rechnung ist falsch|mein Konto wurde gesperrt}
    {ich habe das schon versucht|vielen Dank für die Hilfe|wann kommt der Techniker|es funktioniert immer noch nicht|was soll ich jetzt machen}{.|?}
    {olá|bom dia|boa tarde}, {quero cancelar o meu pedido|a minha encomenda não chegou|vocês podem me ajudar|estou sem internet desde ontem|qual é o prazo de entrega}
    {buongiorno|salve|scusi}, {vorrei disdire il mio abbonamento|il pacco non è arrivato|quanto costa la spedizione|non riesco ad accedere|ho un problema con la bolletta}
    {ik wil mijn bestelling annuleren|waar is mijn pakket|het werkt nog steeds niet|kunt u mij helpen met de factuur|jag vill avsluta mitt konto|var är mitt paket|jeg har ikke fået min ordre|tilaukseni ei ole saapunut}{.|?}
    {siparişim hala gelmedi|hesabımı kapatmak istiyorum|nie mogę się zalogować|gdzie jest moja paczka|pesanan saya belum sampai|tolong bantu saya|mera order abhi tak nahi aaya|mujhe paise wapas chahiye|hindi pa dumating ang order ko|tôi muốn hủy đơn hàng|nataka msaada tafadhali}{.|?|}
    {я хочу отменить подписку|посылка не пришла|помогите пожалуйста|δεν μπορώ να συνδεθώ|أريد إلغاء الطلب|لم يصل الطرد بعد|אני צריך עזרה|मेरा ऑर्डर कहाँ है}{.|?|}
    {我想取消订单|你好，请问怎么退款|快递还没有到|注文をキャンセルしたいです|ログインできません|배송이 아직 안 왔어요|환불하고 싶어요|ขอยกเลิกคำสั่งซื้อ}{。|？|}
    {lorem ipsum dolor sit amet|consectetur adipiscing elit|asdf|asdfghjkl|qwerty uiop|test test|blah blah blah|xxx|zzzz|...|???|***|[inaudible]|[silence]|[crosstalk]|uh|um|er}
agent:
  greeting: |
    {Hi|Hello|Hey|Good morning|Good afternoon|Welcome}{| $name| there}{,|!} {how can I help|how may I assist you|what can I do for you|what brings you here}{| today}?
    {Thanks for calling|Thank you for contacting|Welcome to|You've reached} {support|customer care|the help desk|reservations|Northwind}{, this is $name|, $name speaking|, my name is $name}{.|. How can I help?}
    {Hi|Hello}, {I'm $name|this is $name|I'm your virtual assistant|$name here}.
  apology: |
    {I'm|We're|I am|We are} {so |very |really |truly |terribly |}sorry {to hear that|about that|for the trouble|for the inconvenience|for the delay|about your $item|that your $service $fails|you had a bad experience|your $trip was cancelled|for the wait|this happened|that the $staff was rude}{.|!}
    {Apologies|Our apologies|I apologize|We apologise|Please accept our apologies|Sorry} for {the mix-up|any frustration|the poor service|the error|the disruption|letting you down|the late response}.
    {Oh no|Oh dear|Yikes}, {that's not what we like to hear|that's not the experience we want for you|that must be frustrating|sorry about that}.
    I {completely |totally |}understand {your frustration|how upsetting this is|how annoying that must be}.
  offer: |
    {I can|I'll|I will|We can|We'll|Let me|I'd be happy to|I'm going to} {send you a new $item|refund the $fee|waive the $fee|credit your account|book an engineer|rebook you|email you a label|give you a discount|get that sorted|pass on your feedback|keep you posted|open a ticket|help with that}{| right away| for you| today}.
    {I can|I'll|Let me|I'm going to|I will} {transfer you to|connect you with|put you through to|get you|pass this to|escalate this to} {a $boss|my $boss|a $human|a specialist|our billing team|the right department}.
    {Would you like me to|Shall I|Do you want me to|Should I|Want me to} {send a replacement|cancel it|issue a refund|book that|transfer you to a $boss|escalate this|set that up|text you the link}?
    Would you like {to $talk a $boss|a replacement|a call back|store credit instead|a voucher}?
    {My $boss|A $boss|Someone from our team|A specialist} will {call you|contact you|be in touch|get back to you} {shortly|within 24 hours|tomorrow}.
  request: |
    {Please|Could you|Can you|Kindly|Go ahead and|Try to|I'd suggest you|You'll need to} {restart your $item|clear your cache|reinstall the app|unplug it for 30 seconds|update to the latest version|check your spam folder|fill in this form|click the link|log out and back in|contact your bank|visit a store|call us on this number}{.|?}
    {Please|Can you|Could you} {DM us|send us a DM|message us|reach out here|follow and DM|get in touch}{| so we can help| and we'll take a look| so we can look into this}.
    {First, |Then |Next, |Now |After that, |Just |I suggest you |Make sure you |You might want to |}{open|tap|press|select|hold|remove|wipe|enter|bring|choose|turn off|plug in|rinse|print|attach} {the settings menu|the power button|your $detail|the cable|the label|the filter|the top option|the battery|your ID}{| and try again| for ten seconds| and then save| with a damp cloth| before you start}.
    {Let us know|Keep us posted|Tell me} {if it happens again|how it goes|if you need anything else|when you're ready}.
  question: |
    {What is|What's|Can I have|May I have|Could you give me|Can you confirm|Please provide|I'll need|Could you DM us} your $detail{| please}?
    {Which|What} {device|version|browser|store|plan|model|date|airport} {are you using|is it|was that|do you have|would you prefer}?
    {How can I help you|How may I assist you|What can I do for you|What seems to be the problem|Is there anything else}{| today}?
    {When did|How long ago did} {this start|you order it|you first notice it|it stop working}?
    {Have you tried|Did you try} {restarting it|another browser|a different cable|resetting your password}?
    {Is|Was} {the $item $broken|your $service still down|the light blinking|there an error message|anyone hurt}?
  confirm: |
    {So|Just to confirm,|To be clear,|If I understand correctly,|Let me make sure I have this right,|So you're saying|Just to check,} {you want to $task|the $item arrived $broken|your $service $fails|you were charged twice|that's $money|it's for $day|you never received it}{, right|, correct|, is that right|}?
    {Did you say|Was that|You said|Do you mean|You mean} {$day|$money|$location|fifteen or fifty|the $item|$name}?
  inform: |
    {Your|The} {$item|refund|payment|$trip} {has been|was|is} {shipped|processed|confirmed|cancelled|delayed|issued|scheduled for $day|on its way}.
    {We're aware of|There is|We're seeing|Our engineers are working on} {an outage|a known issue|a delay|a problem with the $service}{| in your area| at the moment}.
    {It looks like|I can see that|Our records show} {you were charged twice|the $item was lost|the payment failed|the $trip was delayed|your $service is down|there's a $fee}.
    {It usually takes|Delivery takes|Refunds take|The wait is} {about |up to |}$duration.
    {The $fee is|That comes to|Your balance is|The fare is} $money.
  decline: |
    {Unfortunately|I'm afraid|I'm sorry, but|Sadly|Regrettably,} {we can't|I can't|I'm unable to|we're not able to|I won't be able to|we cannot} {refund that|waive the $fee|change it|do that|make an exception|share that|transfer you|cancel it now}.
    {No, we don't|Unfortunately we don't|We do not|Sorry, we no longer} {offer|have|support} $feature.
    {That's not possible|That isn't something we can do|Unfortunately not|I'm afraid not|No, sir|No, ma'am}.
  hold: |
    {One moment|Just a moment|Please hold|Bear with me|Give me a minute|Hold the line|Stay with me}{| please}{| while I check| while I pull that up| while I look into it| while I ask my $boss}.
    {Let me|I'll just|I'm going to} {check|take a look|look that up|pull up your account|put you on a brief hold}{| for you}.
  thanks: |
    {Thanks|Thank you} for {waiting|holding|your patience|reaching out|the details|letting us know|your feedback|the kind words|confirming}{|, $name}{.|!}
    {You're welcome|My pleasure|Any time|Happy to help|Glad we could help|You're very welcome}{|, $name}{.|!}
  goodbye: |
    {Have a great day|Enjoy your trip|Safe travels|Take care|Enjoy the rest of your evening|Thanks for calling, goodbye}{|, $name}{.|!}
