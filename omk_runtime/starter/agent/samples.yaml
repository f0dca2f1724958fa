- input: What is the weather in Paris?
  city: Paris
  expected: 18
  mocks: [{tool: weather, match: {input_contains: Paris}, return: It is 18 degrees in Paris.}]
- input: How warm is it in Lima?
  city: Lima
  expected: 21
  mocks: [{tool: weather, match: {input_contains: Lima}, return: It is 21 degrees in Lima.}]
- input: What is the temperature in Cairo now?
  city: Cairo
  expected: 33
  mocks: [{tool: weather, match: {input_contains: Cairo}, return: It is 33 degrees in Cairo.}]
- input: Tell me today's weather in Tokyo.
  city: Tokyo
  expected: 16
  mocks: [{tool: weather, match: {input_contains: Tokyo}, return: It is 16 degrees in Tokyo.}]
- input: What is the weather in Nairobi?
  city: Nairobi
  expected: 24
  mocks: [{tool: weather, match: {input_contains: Nairobi}, return: It is 24 degrees in Nairobi.}]
- input: How warm is it in Madrid?
  city: Madrid
  expected: 27
  mocks: [{tool: weather, match: {input_contains: Madrid}, return: It is 27 degrees in Madrid.}]
- input: What is the temperature in Toronto?
  city: Toronto
  expected: 9
  mocks: [{tool: weather, match: {input_contains: Toronto}, return: It is 9 degrees in Toronto.}]
- input: Tell me today's weather in Sydney.
  city: Sydney
  expected: 22
  mocks: [{tool: weather, match: {input_contains: Sydney}, return: It is 22 degrees in Sydney.}]
- input: What is the weather in Dublin?
  city: Dublin
  expected: 11
  mocks: [{tool: weather, match: {input_contains: Dublin}, return: It is 11 degrees in Dublin.}]
- input: How warm is it in Mumbai?
  city: Mumbai
  expected: 31
  mocks: [{tool: weather, match: {input_contains: Mumbai}, return: It is 31 degrees in Mumbai.}]
- input: What is the temperature in Berlin?
  city: Berlin
  expected: 13
  mocks: [{tool: weather, match: {input_contains: Berlin}, return: It is 13 degrees in Berlin.}]
- input: Tell me today's weather in Seoul.
  city: Seoul
  expected: 14
  mocks: [{tool: weather, match: {input_contains: Seoul}, return: It is 14 degrees in Seoul.}]
- input: What is the weather in Lagos?
  city: Lagos
  expected: 30
  mocks: [{tool: weather, match: {input_contains: Lagos}, return: It is 30 degrees in Lagos.}]
- input: How warm is it in Rome?
  city: Rome
  expected: 25
  mocks: [{tool: weather, match: {input_contains: Rome}, return: It is 25 degrees in Rome.}]
- input: What is the temperature in Chicago?
  city: Chicago
  expected: 7
  mocks: [{tool: weather, match: {input_contains: Chicago}, return: It is 7 degrees in Chicago.}]
- input: Tell me today's weather in Lisbon.
  city: Lisbon
  expected: 19
  mocks: [{tool: weather, match: {input_contains: Lisbon}, return: It is 19 degrees in Lisbon.}]
- input: What is the weather in Hanoi?
  city: Hanoi
  expected: 29
  mocks: [{tool: weather, match: {input_contains: Hanoi}, return: It is 29 degrees in Hanoi.}]
- input: How warm is it in Vienna?
  city: Vienna
  expected: 12
  mocks: [{tool: weather, match: {input_contains: Vienna}, return: It is 12 degrees in Vienna.}]
- input: What is the temperature in Dubai now?
  city: Dubai
  expected: 38
  mocks: [{tool: weather, match: {input_contains: Dubai}, return: It is 38 degrees in Dubai.}]
- input: Tell me today's weather in Helsinki.
  city: Helsinki
  expected: 4
  mocks: [{tool: weather, match: {input_contains: Helsinki}, return: It is 4 degrees in Helsinki.}]
