def test_contract(contract):
    contract.assert_holds()
